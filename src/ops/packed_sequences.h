#pragma once

#include "ops/arguments.h"
#include "ops/fused.h"

// What the ops over packed sequences share. Nothing here waits for a GPU.
namespace wick {

/// Where tokens stand among the sequences that i32 [sequences + 1] offsets delimit. All are i32.
class Packing {
 public:
  Packing(const Tensor& offsets, std::int64_t tokens);

  /// [sequences, count, ...]: each one's rows of x from its `first` on, and then zeros.
  Tensor padded(const Tensor& x, std::int64_t first, std::int64_t count) const;
  /// The other way: [tokens, ...], where a token that lies outside those rows has the nearest one.
  Tensor packed(const Tensor& rows, std::int64_t first) const;

  /// [sequences].
  Tensor starts, lengths;
  /// [tokens]: the sequence of each, and its place in there.
  Tensor owners, places;
};

/// Checks the offsets of packed sequences, and returns the most tokens that one may have.
std::int64_t checked_longest(Arguments& check, const Tensor& offsets, std::int64_t max_tokens,
                             std::int64_t tokens);
/// As kernels take them, for states of that shape and dtype.
fast::Sequences checked_sequences(Arguments& check, fast::Sequences sequences, std::int64_t tokens,
                                  const Shape& state, DType dtype);
/// [sequences, state...]: what they start from.
Tensor initial_states(const fast::Sequences& sequences, const Shape& state, DType dtype);

}  // namespace wick
