#pragma once

#include "core/kernel_args.h"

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

void run_attention(const AttentionArgs& args);
void run_attention(const AttentionBackwardArgs& args);

}  // namespace wick
