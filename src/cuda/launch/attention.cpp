#include "cuda/launch/attention_problem.h"
#include "cuda/launch/common.h"

namespace wick::cuda::launch {
namespace {

void attend_exactly(Context& context, const AttentionProblem& problem) {
  const AttentionParams& p = problem.params;
  const std::string type = fmt::format(
      "ExactAttention<{}, {}, {}, {}, {}, {}>", problem.dtype, problem.dim, problem.value_dim,
      problem.scoring, problem.paged, vector_width(4, {problem.args.q, problem.args.k}));
  const std::int64_t warps = std::int64_t{p.batch} * p.heads * p.max_queries;
  context.launch({"attention/exact", type}, {.grid = {ceil_div(warps, kThreads / kWarpSize), 1, 1}},
                 p);
}

/// x itself, unless its rows do not start on 16 bytes.
Tensor aligned(Context& context, const Tensor& x) {
  if (rows_are_aligned(x, kVectorBytes)) return x;
  Tensor moved = Tensor::empty(x.shape(), x.dtype(), x.device());
  copy(context, x, moved);
  return moved;
}

}  // namespace

void attention(Context& context, const AttentionArgs& args) {
  if (!suits_tensor_cores(args)) {
    attend_exactly(context, AttentionProblem(args));
    return;
  }
  AttentionArgs ready = args;
  for (Tensor* input : {&ready.q, &ready.k, &ready.v}) *input = aligned(context, *input);
  attend_with_mma(context, AttentionProblem(ready));
}

}  // namespace wick::cuda::launch
