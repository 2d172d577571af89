#pragma once

#include <string>

#include "cuda/context.h"
#include "cuda/kernels/attention/params.h"

namespace wick::cuda::launch {

/// An attention call in the terms that all its kernels share.
struct AttentionProblem {
  explicit AttentionProblem(const AttentionArgs& arguments);

  /// Packs as many heads of a group into a tile as `rows` allows.
  void pack_heads(int rows);
  /// How many tiles of `rows` rows there can be, over all sequences and heads.
  std::int64_t tiles(int rows) const;

  AttentionArgs args;
  AttentionParams params;
  DType dtype;
  int dim;
  int value_dim;
  bool paged;
  /// The instance of Scoring, in kernels/attention/scores.cuh.
  std::string scoring;
};

/// Tensor cores read whole vectors of 16-bit floats.
bool suits_tensor_cores(const AttentionArgs& args);

void attend_with_mma(Context& context, AttentionProblem problem);

}  // namespace wick::cuda::launch
