#include <limits>

#include "core/backend.h"
#include "ops/attention.h"

// Backends see only calls with queries and keys. The others are answered here.
namespace wick {
namespace {

bool has_keys(const AttentionArgs& args) {
  const Tensor& table = args.options.block_table;
  return args.batch > 0 && args.k.numel() > 0 && (!table.defined() || table.numel() > 0);
}

void clear(const Tensor& x) {
  if (x.numel() > 0) x.copy_(zeros({}, x.dtype(), x.device()));
}

/// Without keys, every row is fully masked, and its softmax holds only the sink.
void attend_to_nothing(const AttentionArgs& args) {
  clear(args.out);
  if (!args.log_sum_exp.defined()) return;
  if (args.options.sinks.defined()) {
    args.log_sum_exp.copy_(args.options.sinks.unsqueeze(1));
  } else {
    Backend::of(args.out).fill({-std::numeric_limits<double>::infinity(), 0, args.log_sum_exp});
  }
}

}  // namespace

void run_attention(const AttentionArgs& args) {
  if (args.out.numel() == 0) return;
  if (!has_keys(args)) return attend_to_nothing(args);
  if (Backend::of(args.q).attention(args)) return;
  const AttentionResult result = composed::attend(args, composed::Lengths::on_device);
  args.out.copy_(result.out);
  if (args.log_sum_exp.defined()) args.log_sum_exp.copy_(result.log_sum_exp);
}

void run_attention(const AttentionBackwardArgs& args) {
  if (args.forward.q.numel() == 0 || !has_keys(args.forward)) {
    for (const Tensor& gradient : {args.grad_q, args.grad_k, args.grad_v}) clear(gradient);
  } else if (!Backend::of(args.grad_q).attention_backward(args)) {
    composed::attend_backward(args);
  }
}

}  // namespace wick
