#include "ops/trials.h"

#include <cmath>
#include <exception>

#include "core/environment.h"
#include "core/fail.h"

namespace wick::test {
namespace {

/// The first failures are told in full, the next by their titles, and the rest are only counted.
constexpr int kFailuresInFull = 3;
constexpr int kFailuresByTitle = 10;
/// A compiler's log can be long.
constexpr std::size_t kMaxFaultBytes = 1500;

bool accepts(const Expected& expected, Bounded wanted, double found) {
  if (std::isnan(wanted.value)) return std::isnan(found);
  const double error = std::isfinite(wanted.value) ? wanted.error : 0;
  const auto limit = [&](double value) {
    return expected.includes_rounding ? value : round_to(expected.dtype, value);
  };
  return found >= limit(wanted.value - error) && found <= limit(wanted.value + error);
}

Shape position_of(std::int64_t index, Shape shape) {
  for (int d = shape.rank() - 1; d >= 0; --d) {
    const std::int64_t size = shape[d];
    shape[d] = index % size;
    index /= size;
  }
  return shape;
}

}  // namespace

Expected exactly(const Array& x) {
  Expected expected{x.shape, x.dtype};
  for (const double value : x.values) expected.elements.push_back({value});
  return expected;
}

Trials::Trials(Device device, Mode mode, std::uint64_t seed)
    : device_(device), mode_(mode), random_(seed), small_(env_flag("WICK_TEST_SMALL")) {}

void Trials::attempt(std::string title, const std::function<void()>& body) {
  ++cases_;
  description_.clear();
  faults_.clear();
  try {
    body();
  } catch (const std::exception& error) {
    add_fault(fmt::format("threw: {}", error.what()));
  }
  if (faults_.empty()) return;
  if (++failures_ <= kFailuresByTitle) report_ += fmt::format("case {}: {}\n", cases_, title);
  if (failures_ <= kFailuresInFull) report_ += description_ + faults_;
}

Tensor Trials::place(std::string_view name, Array& x, Layout layout) {
  Tensor tensor = test::place(x, layout, device_);
  note(fmt::format("{}: {} {}, {}, strides {}", name, x.dtype, x.shape, to_string(layout),
                   tensor.strides()));
  return tensor;
}

void Trials::note(std::string_view line) { description_ += fmt::format("    {}\n", line); }

void Trials::expect(std::string_view name, const Tensor& result, const Expected& expected,
                    std::span<const Array> inputs) {
  if (!checks_values()) return;
  if (result.shape() != expected.shape || result.dtype() != expected.dtype) {
    add_fault(fmt::format("{} is {} {}, not {} {}", name, result.dtype(), result.shape(),
                          expected.dtype, expected.shape));
    return;
  }
  const std::vector<double> found = fetch(result).values;
  std::vector<std::int64_t> wrong;
  std::int64_t nans = 0;
  double furthest = 0;
  for (std::int64_t i = 0; i < std::ssize(found); ++i) {
    if (accepts(expected, expected.elements.at(i), found[i])) continue;
    wrong.push_back(i);
    nans += std::isnan(found[i]) ? 1 : 0;
    furthest = std::fmax(furthest, std::abs(found[i] - expected.elements[i].value));
  }
  if (wrong.empty()) return;
  const std::int64_t first = wrong.front();
  std::string fault = fmt::format("{}{} is {:.9g}, not {:.9g} within {:.3g}", name,
                                  position_of(first, expected.shape), found[first],
                                  expected.elements[first].value, expected.elements[first].error);
  for (const Array& input : inputs) {
    if (input.shape == expected.shape) fault += fmt::format(", input {:.9g}", input.values[first]);
  }
  add_fault(fmt::format("{}; {} of {} are wrong ({} NaN), by up to {:.3g}, the last at {}", fault,
                        wrong.size(), found.size(), nans, furthest,
                        position_of(wrong.back(), expected.shape)));
}

void Trials::add_fault(std::string_view fault) {
  faults_ += fmt::format("  > {}\n", fault.substr(0, kMaxFaultBytes));
}

std::string Trials::report() const {
  if (failures_ == 0) return "";
  return fmt::format("{} of {} cases failed on {}:\n{}", failures_, cases_, device_.name(),
                     report_);
}

}  // namespace wick::test
