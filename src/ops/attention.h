#pragma once

#include "core/kernel_args.h"
#include "core/tape.h"

// Attention and its backward pass, into tensors that the caller owns:
//
//   run_attention(checked_attention(q, k, v, options, {out, log_sum_exp}));
//
// Checking allocates only to copy an input whose rows are not dense, or a list that is not
// contiguous. Both ignore `options.log_sum_exp`.
namespace wick {

/// With the shapes and dtypes that `attention` gives them.
struct AttentionResult {
  Tensor out;
  /// Contiguous. The forward pass can do without it.
  Tensor log_sum_exp;
};

/// Each has the shape and dtype of its namesake. That of `out` is read, and the others are written.
struct AttentionGradients {
  Tensor out, q, k, v;
};

AttentionArgs checked_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                const AttentionOptions& options, const AttentionResult& result);

/// `result` is what the forward pass gave for the same inputs and options.
AttentionBackwardArgs checked_attention_backward(const Tensor& q, const Tensor& k, const Tensor& v,
                                                 const AttentionOptions& options,
                                                 const AttentionResult& result,
                                                 const AttentionGradients& gradients);

/// Whether the backward kernel gives every gradient that this call needs.
bool has_backward_kernel(const Tensor& q, const Tensor& v, const AttentionOptions& options);
/// The op's results are the two of `result`.
void record_attention(Recording& step, const Tensor& q, const Tensor& k, const Tensor& v,
                      const AttentionOptions& options, const AttentionResult& result);

void run_attention(const AttentionArgs& args);
void run_attention(const AttentionBackwardArgs& args);

namespace composed {

/// Reading the lengths on the host spares the padding to `max_queries` and to the most keys that
/// the shapes allow, but cannot be captured.
enum class Lengths : std::uint8_t { on_device, on_host };

/// What the kernel would write, in f32 or f64. It can be recorded.
AttentionResult attend(const AttentionArgs& args, Lengths lengths);
void attend_backward(const AttentionBackwardArgs& args);

}  // namespace composed

}  // namespace wick
