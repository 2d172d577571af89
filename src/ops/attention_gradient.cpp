#include <array>
#include <utility>

#include "core/fail.h"
#include "core/tape.h"
#include "ops/arguments.h"
#include "ops/attention.h"

namespace wick {
namespace {

constexpr std::array kOptionTensors = {
    &AttentionOptions::alibi_slopes, &AttentionOptions::sinks,
    &AttentionOptions::mask,         &AttentionOptions::query_offsets,
    &AttentionOptions::key_offsets,  &AttentionOptions::key_lengths,
    &AttentionOptions::relative_bias};

struct AttentionRule {
  void operator()(Flow& flow) const {
    if (flow.reached(1)) fail("attention: log_sum_exp has no gradient; detach it");
    AttentionOptions given = options;
    for (std::size_t i = 0; i < kOptionTensors.size(); ++i)
      given.*kOptionTensors[i] = *option_tensors[i];
    AttentionGradients gradients{with_dense_rows(flow.gradient(0)), empty_like(*q), empty_like(*k),
                                 empty_like(*v)};
    run_attention(checked_attention_backward(*q, *k, *v, given, {*out, *log_sum_exp}, gradients));
    if (inputs[0]) flow.add(inputs[0], std::move(gradients.q));
    if (inputs[1]) flow.add(inputs[1], std::move(gradients.k));
    if (inputs[2]) flow.add(inputs[2], std::move(gradients.v));
  }

  std::array<Input, 3> inputs;
  Saved q, k, v, out, log_sum_exp;
  /// Without its tensors.
  AttentionOptions options;
  std::vector<Saved> option_tensors = {};
};

}  // namespace

bool has_backward_kernel(const Tensor& q, const Tensor& v, const AttentionOptions& options) {
  return std::max(q.size(-1), v.size(-1)) <= AttentionBackwardArgs::kMaxDim &&
         !options.block_table.defined() && !options.k_scales.defined() &&
         !is_recorded(options.mask, options.alibi_slopes, options.sinks, options.relative_bias);
}

void record_attention(Recording& step, const Tensor& q, const Tensor& k, const Tensor& v,
                      const AttentionOptions& options, const AttentionResult& result) {
  AttentionRule rule{
      {Input(q), Input(k), Input(v)}, Saved(q), Saved(k), Saved(v), Saved(result.out),
      Saved(result.log_sum_exp),      options};
  for (const auto member : kOptionTensors) {
    rule.option_tensors.emplace_back(std::exchange(rule.options.*member, {}));
  }
  step.add(std::move(rule));
}

}  // namespace wick
