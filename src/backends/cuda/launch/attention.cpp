#include "backends/cuda/launch/attention_problem.h"
#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {
namespace {

void attend_exactly(Context& context, const AttentionProblem& problem, bool repairs = false) {
  const AttentionParams& p = problem.params;
  const std::string type = fmt::format(
      "ExactAttention<{}, {}, {}, {}, {}, {}, {}, {}, {}>", problem.dtype, problem.args.k.dtype(),
      problem.args.out.dtype(), problem.dim, problem.value_dim, problem.scoring, problem.paged,
      vector_width(4, {problem.args.q, problem.args.k}), repairs);
  const std::int64_t warps = std::int64_t{p.batch} * p.heads * p.max_queries;
  context.launch({"attention/exact", type}, {.grid = {ceil_div(warps, kThreads / kWarpSize), 1, 1}},
                 p);
}

/// Returns the parameters that it ran with.
AttentionParams attend(Context& context, const AttentionArgs& args) {
  if (!suits_tensor_cores(args)) {
    const AttentionProblem problem(args);
    attend_exactly(context, problem);
    return problem.params;
  }
  // Only Hopper's kernel reads FP8, so it takes FP8's decode steps too.
  if (args.q.dtype() == DType::f8_e4m3) {
    const AttentionProblem problem(args);
    if (try_hopper_attention(context, problem)) return problem.params;
  }
  AttentionArgs ready = args;
  const bool has_codes = args.options.k_scales.defined();
  ready.q = aligned_as(context, args.q, args.out.dtype());
  for (Tensor* input : {&ready.k, &ready.v}) {
    if (!has_codes) *input = aligned_as(context, *input, args.out.dtype());
  }
  const AttentionProblem problem(ready);
  if (problem.is_decode() || has_codes || !try_hopper_attention(context, problem))
    attend_with_mma(context, problem);
  // Turing's tensor cores have taken bf16 as f16, and left NaN wherever that could not hold it.
  if (args.q.dtype() == DType::bf16 && !context.target().has_bf16())
    attend_exactly(context, problem, /*repairs=*/true);
  return problem.params;
}

}  // namespace

bool attention(Context& context, const AttentionArgs& args) {
  const AttentionOptions& options = args.options;
  if (options.k_scales.defined() && vector_width(8, {args.k, args.v}) == 1) return false;
  const AttentionParams params = attend(context, args);
  const bool has_indices = options.query_offsets.defined() || options.key_offsets.defined() ||
                           options.key_lengths.defined() || options.block_table.defined();
  // A captured step is the engine's, which has worked these out itself.
  if (has_indices && !context.is_recording()) {
    context.launch({"attention/check", "CheckSequences"}, {.grid = {args.batch, 1, 1}},
                   SequenceCheckParams{params, context.index_fault()});
  }
  return true;
}

}  // namespace wick::cuda::launch
