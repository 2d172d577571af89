#pragma once

#include <optional>
#include <span>

#include "core/kernel_args.h"

// The fused ops that layers are made of; core/kernel_args.h says what each computes.
// None of them uploads or downloads, so all can be captured.
namespace wick {

struct LinearOptions {
  const Norm* norm = nullptr;
  Tensor bias;
  std::optional<UnaryOp> activation;
  bool gated = false;
  const Tensor* residual = nullptr;
  /// As logits want: gives f32 whatever x's dtype is, and takes care over x's outliers.
  bool f32_output = false;
};

/// A quantized [rows, in] matrix, or [experts, rows, in] in any dtype, laid out for `device`'s
/// kernels. The ops below do this on every call to a weight that has not been through it.
Tensor pack(const Tensor& weight, Device device);

/// [..., in] to [..., columns]. Quantized parts may differ in dtype, but do not mix with floats.
Tensor fused_linear(const Tensor& x, std::span<const Tensor> weights, const LinearOptions& options);

Tensor normalize(const Tensor& x, const Norm& norm);

/// The rows of a [vocabulary, width] table at `ids`, as `dtype`.
Tensor embedding(const Tensor& table, const Tensor& ids, DType dtype);

/// Normal values of the given deviation, made on out's device.
void fill_normal(const Tensor& out, std::uint64_t seed, float deviation);

struct Rotation {
  /// f32 [pairs], or [tokens, pairs].
  Tensor inverse_frequencies;
  float magnitude = 1;
};

/// Rotates [tokens, heads, dim] by position.
Tensor rotate(const Tensor& x, const Tensor& positions, const Rotation& rotation);

struct CacheWrite {
  /// [pages, page size, kv heads, dim].
  Tensor keys, values;
  /// i32 [tokens]: page × page size + offset, or -1 to skip a token.
  Tensor rows;
};

/// RMSNorms over each head, before the rotation.
struct HeadNorms {
  Norm q, k;
};

/// Stores the rotated k and the plain v in a cache, and returns the rotated q.
Tensor rotate_and_cache(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& positions,
                        const Rotation& rotation, const CacheWrite& cache,
                        const HeadNorms* norms = nullptr);

struct DecodeAttentionOptions {
  /// As in AttentionOptions. Each length counts the new token, whose row in the cache is its last.
  Tensor key_lengths, block_table;
  /// How many keys a query sees, its own included. 0 means all.
  std::int64_t window = 0;
  std::optional<float> scale;
  float softcap = 0;
};

/// `rotate_and_cache` and then causal attention, for one new token of each sequence, which no other
/// sequence sees. A GPU reads early: all but q, k, v and frequencies that differ from token to
/// token must have been complete by the latest upload or wait.
Tensor decode_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& positions,
                        const Rotation& rotation, const CacheWrite& cache, const HeadNorms* norms,
                        const DecodeAttentionOptions& options);

/// In f64 too, with f64 state; and in any strides.
void adamw(const AdamWArgs& args);

void sample(const SampleArgs& args);

}  // namespace wick
