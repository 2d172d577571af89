#pragma once

#include "wick/random.h"

namespace wick {

// These two compute in at least f32, and round once.

/// From `low` up to, but not including, `high`.
Tensor random_uniform(double low, double high, const Shape& shape, DType dtype, Device device);
Tensor random_normal(double mean, double deviation, const Shape& shape, DType dtype, Device device);

/// Whether the stream's seed is one that no program chose, and so this process's alone.
bool is_seeded_by_entropy();
/// `set_rng_state` for a state that was saved from such a stream, and stays one.
void resume_entropy_stream(const RandomState& state);

}  // namespace wick
