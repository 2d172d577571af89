#pragma once

#include <cstdint>

#include "wick/export.h"
#include "wick/tensor.h"

// All threads and devices draw from one stream. Until a seed is set, it has one from the system's
// entropy, and a forked child gets another. A seed gives the same values on every device, up to
// rounding. They are not PyTorch's.
namespace wick {

struct RandomState {
  std::uint64_t seed = 0;
  /// How many ops have drawn since it was set.
  std::uint64_t draws = 0;
};

WICK_API void manual_seed(std::uint64_t seed);
WICK_API RandomState get_rng_state();
WICK_API void set_rng_state(const RandomState& state);

/// From 0 up to, but not including, 1.
WICK_API Tensor rand(const Shape& shape, DType dtype = DType::f32, Device device = Device::cpu());
WICK_API Tensor randn(const Shape& shape, DType dtype = DType::f32, Device device = Device::cpu());
/// From a seed of its own, which leaves the stream alone.
WICK_API Tensor randn(const Shape& shape, std::uint64_t seed, DType dtype = DType::f32,
                      Device device = Device::cpu());
/// From `low` up to, but not including, `high`.
WICK_API Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape,
                        DType dtype = DType::i64, Device device = Device::cpu());
WICK_API Tensor randperm(std::int64_t count, Device device = Device::cpu());
/// Indices along the last dimension, drawn in proportion to `weights`, which are not negative.
WICK_API Tensor multinomial(const Tensor& weights, std::int64_t samples, bool replacement = false);
/// Zeroes each element with the probability p, and divides the others by 1 - p.
WICK_API Tensor dropout(const Tensor& x, double p, bool training = true);

}  // namespace wick
