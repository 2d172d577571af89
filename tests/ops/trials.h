#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/placement.h"

namespace wick::test {

/// An exact value, and how far a kernel may be from it before it rounds its result.
struct Bounded {
  double value = 0;
  double error = 0;
};

/// What a reference says about a result, in row-major order.
struct Expected {
  Shape shape;
  DType dtype = DType::f32;
  std::vector<Bounded> elements;
  /// Whether the errors cover the rounding to `dtype` too.
  bool includes_rounding = false;
};

Expected exactly(const Array& x);

/// Runs cases on a device, goes on after one fails, and describes the first few failures.
class Trials {
 public:
  enum class Mode : std::uint8_t { check_values, launch_only };

  Trials(Device device, Mode mode, std::uint64_t seed);

  Device device() const { return device_; }
  Random& random() { return random_; }
  bool checks_values() const { return mode_ == Mode::check_values; }
  /// Composed definitions are the same code on every device, so one device checks them.
  bool checks_composed() const { return checks_values() && device_.is_cpu(); }
  /// Whether WICK_TEST_SMALL asks for few and small cases, as compute-sanitizer needs.
  bool small() const { return small_; }

  /// Runs one case, which fails if it throws or if one of the calls below finds a fault.
  void attempt(std::string title, const std::function<void()>& body);
  /// Adds a line to the description of the case.
  void note(std::string_view line);
  /// Like test::place, and adds the tensor to the description of the case.
  Tensor place(std::string_view name, Array& x, Layout layout = Layout::contiguous);
  /// A failure also shows the element of each of `inputs` that has the result's shape.
  void expect(std::string_view name, const Tensor& result, const Expected& expected,
              std::span<const Array> inputs = {});
  void add_fault(std::string_view fault);

  int cases() const { return cases_; }
  /// Empty if every case passed.
  std::string report() const;

 private:
  Device device_;
  Mode mode_;
  Random random_;
  bool small_;
  int cases_ = 0;
  int failures_ = 0;
  std::string description_;
  std::string faults_;
  std::string report_;
};

}  // namespace wick::test
