#pragma once

#include <cstdint>
#include <iterator>
#include <limits>
#include <vector>

#include "wick/dtype.h"
#include "wick/shape.h"

// Numbers as the references see them. Nothing here calls a kernel.
namespace wick::test {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// Row-major values, each of which `dtype` holds exactly.
struct Array {
  Shape shape;
  DType dtype = DType::f32;
  std::vector<double> values;
};

Array constant_array(const Shape& shape, DType dtype, double value);
Array broadcast_array(const Array& x, const Shape& shape);

/// The nearest float, ties to even. Integers drop the fraction and wrap around.
double round_to(DType dtype, double value);
/// The distance between a float dtype's values around `value`.
double ulp(DType dtype, double value);

/// Calls `visit` with the offset of each element, in row-major order.
template <typename Visit>
void for_each_offset(const Shape& shape, const Shape& strides, const Visit& visit,
                     std::int64_t offset = 0, int dim = 0) {
  if (dim == shape.rank()) return visit(offset);
  for (std::int64_t i = 0; i < shape[dim]; ++i, offset += strides[dim]) {
    if (dim + 1 == shape.rank()) {
      visit(offset);
    } else {
      for_each_offset(shape, strides, visit, offset, dim + 1);
    }
  }
}

/// The same numbers from a seed on every platform, which <random>'s distributions do not promise.
class Random {
 public:
  explicit Random(std::uint64_t seed) : seed_(seed) {}

  std::uint64_t bits();
  /// From `low` to `high`, both included.
  std::int64_t between(std::int64_t low, std::int64_t high);
  bool one_in(std::int64_t count) { return between(1, count) == 1; }
  /// Bell-shaped, with mean 0 and deviation 1.
  double normal();
  Array normal(const Shape& shape, DType dtype, double deviation = 1, double mean = 0);
  /// 0 to count - 1, shuffled.
  std::vector<std::int64_t> permutation(std::int64_t count);

  template <typename Range>
  auto pick(const Range& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }

 private:
  std::uint64_t seed_;
  std::uint64_t drawn_ = 0;
};

}  // namespace wick::test
