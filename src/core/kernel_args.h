#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/adamw_step.h"
#include "core/fail.h"
#include "core/sampling_row.h"
#include "wick/fast.h"

// What `ops/` hands to a backend. It is all checked and on one device, and an undefined tensor is
// an argument left out. "Rows are dense" means that the last stride is 1. Floats are f32, f16 or
// bf16, unless f64 is named.
namespace wick {

// core/functions.h defines the elementwise ops, in the same order.
// clang-format off
enum class UnaryOp : std::uint8_t {
  neg, abs, sign, relu,
  // These see only floats.
  floor, ceil, round, trunc, exp, expm1, log, log1p, log2, sqrt, rsqrt, sin, cos, tan, atan, tanh,
  erf, sigmoid, silu, gelu, gelu_tanh, relu_squared
};
enum class BinaryOp : std::uint8_t {
  add, mul, maximum, minimum,
  // These see no bools.
  sub, floor_divide, remainder, pow,
  // These see only floats. An activation's gradient takes that of its result, and its input.
  div, atan2, relu_gradient, silu_gradient, gelu_gradient, gelu_tanh_gradient,
  // These see no floats.
  bit_and, bit_or, bit_xor,
  // These give bools.
  eq, ne, lt, le
};
// clang-format on
enum class ReduceOp : std::uint8_t { sum, mean, sum_of_squares, prod, max, argmax };

// Primitive kernels, whose floats include f64 if the backend supports that. Their arguments only
// refer to tensors, which costs small ops nothing. Elementwise operands have the shape of `out`,
// which may be one of them.

/// Converts between any two dtypes, as PyTorch does. f8_e4m3 comes only beside itself or a float
/// dtype; values round to the nearest even and saturate at ±448, and NaN stays NaN.
/// Only on the host, one may be quantized but not packed, beside contiguous f32, f16 or bf16.
struct CopyArgs {
  const Tensor &x, &out;
  /// For a quantized `out`: how many times the squared error in each column counts.
  std::span<const float> emphasis = {};
};

/// Element i of the contiguous `out` becomes start + i × step.
struct FillArgs {
  Scalar start;
  std::int64_t step;
  const Tensor& out;
};

/// Element i of the contiguous float `out` becomes deviation × sqrt(-2 log u) × cos(2π v), where
/// u and v are `uniform` of the low and the high half of split_mix(stream_key(seed, 0), i).
struct FillNormalArgs {
  std::uint64_t seed;
  float deviation;
  const Tensor& out;
};

/// Element i of the contiguous `out` becomes split_mix(stream_key(seed, 0), i): as i64 its high
/// 63 bits, and as f32 or f64 its `fraction`.
struct FillUniformArgs {
  std::uint64_t seed;
  const Tensor& out;
};

/// One dtype throughout, which is not bool.
struct UnaryArgs {
  UnaryOp op;
  const Tensor &x, &out;
};

/// `a` and `b` have out's dtype, or for comparisons one dtype and a bool `out`. Beside f16 or
/// bf16, either may also be an f32 scalar, expanded. An integer that is divided by 0 gives 0, and
/// off the host is reported as an index out of range is.
struct BinaryArgs {
  BinaryOp op;
  const Tensor &a, &b, &out;
};

struct WhereArgs {
  const Tensor &condition, &a, &b, &out;
};

/// Contiguous [outer, n, inner] to [outer, inner]; n may be 0 except for max and argmax. `out`
/// is i64 for argmax and for sums and products of integers, and otherwise has x's dtype, or
/// both fit f32. NaN is the highest value, and argmax gives the first of equals.
struct ReduceArgs {
  ReduceOp op;
  const Tensor &x, &out;
};

/// Along the middle of two contiguous [outer, n, inner], both in one float dtype or i64.
struct CumsumArgs {
  const Tensor &x, &out;
};

/// Orders each row of a contiguous [rows, n] by `sort_key`, and equals by their index. The
/// contiguous i64 [rows, k] receives the first k indices.
struct ArgsortArgs {
  const Tensor& x;
  bool descending;
  const Tensor& indices;
};

/// Contiguous [outer, n, inner] to [outer, indices, inner], by a contiguous i32 or i64 index.
/// `out` has x's dtype, or both fit f32. A packed x is [n, inner], beside such an `out`.
struct IndexSelectArgs {
  const Tensor &x, &index, &out;
};

/// Pairs each element of `values` with one of `table`: that in the same place, except along `dim`,
/// where `index` gives the place. `gather` reads the table into the values, and `scatter` writes
/// them into it. An index out of range throws on the host. Any other device reads 0 for it, writes
/// nothing, and throws at its next download or wait.
struct IndexedArgs {
  /// As long as `values`, or longer, in every dimension but `dim`, in which it is not empty.
  const Tensor& table;
  int dim;
  /// i64, and in the table's dtype. They have one shape.
  const Tensor &index, &values;
  /// For `scatter` in f32, f64 or i64: adds the values to the table.
  bool add = false;
};

/// [batch, m, k] × [batch, k, n] with k > 0, to a contiguous `out`, all in one float dtype.
struct MatmulArgs {
  const Tensor &a, &b, &out;
};

// Fused kernels.

/// Contiguous [rows, n].
struct SoftmaxArgs {
  const Tensor& x;
  bool log;
  const Tensor& out;
};

/// Its weight and its bias are contiguous, in x's dtype.
using fast::Norm;

/// out = norm(x) + residual
struct NormArgs {
  /// [rows, n]; rows are dense.
  const Tensor& x;
  const Norm& norm;
  /// Contiguous, with x's shape and dtype.
  const Tensor &residual, &out;
};

/// An RMSNorm over each `group` of neighbouring elements, and a gate:
///   with `gates_first`:  out = norm(x × activation(gate))
///   otherwise:           out = norm(x) × activation(gate)
struct GatedNorm {
  /// [group], or [width] with one for every element.
  Tensor weight;
  float eps = 0;
  std::int64_t group = 0;
  /// `silu` or `sigmoid`.
  UnaryOp activation = UnaryOp::silu;
  bool gates_first = false;
};

struct GatedNormArgs {
  /// [tokens, width]; rows are dense.
  Tensor x, gate;
  /// Its weight is contiguous, in x's dtype.
  GatedNorm norm;
  /// Contiguous.
  Tensor out;
};

struct NormBackwardArgs {
  static constexpr std::int64_t kGroupRows = 32;

  /// Contiguous [rows, n], in one dtype.
  Tensor x, grad_out, grad_x;
  Norm norm;
  /// Contiguous f32 [groups, 2, n]: what each group of rows adds to the gradients of the weight
  /// and of the bias.
  Tensor grad_parameters;
};

/// -log softmax(logits)[target] of each row. It is 0 for the ignored target. Any other that is out
/// of range throws on the host. Any other device gives NaN, and reports it as IndexedArgs says.
struct CrossEntropyArgs {
  /// Contiguous [rows, classes], and i64 [rows].
  Tensor logits, targets;
  std::int64_t ignored = 0;
  /// Contiguous f32 [rows, 2]: the highest logit, and the log of the sum of exp(logit - highest).
  Tensor statistics;
  /// Contiguous f32 [rows].
  Tensor losses;
  /// If given, the pass runs backwards: it reads `statistics`, takes `losses` for their gradient,
  /// and writes this, which is laid out as the logits are.
  Tensor grad_logits;
};

/// One step of AdamW, in f32. All tensors are contiguous, and of one size.
struct AdamWArgs {
  /// In one float dtype.
  Tensor parameter, gradient;
  /// f32: the value that `parameter` is rounded from, or the parameter itself, and the moments.
  Tensor master, mean, mean_square;
  AdamWStep step;
};

/// y = norm(x) · weightsᵀ + bias, where the rows of the weights are stacked in order. Then
///   with `gated`:  out = activation(first half of y) × second half of y + residual
///   otherwise:     out = activation(y) + residual
struct LinearArgs {
  static constexpr std::size_t kMaxParts = 3;

  /// [tokens, in]; rows are dense.
  Tensor x;
  /// Contiguous [rows, in] parts of one dtype: x's, or any float dtype if x is f32.
  /// Or else each is quantized, in a dtype of its own, and packed. `gated` has two of one shape.
  std::span<const Tensor> weights;
  /// Contiguous, in x's dtype, with one element for each row of the weights.
  Tensor bias;
  const Norm* norm = nullptr;
  /// One of those that Activation names.
  std::optional<UnaryOp> activation;
  bool gated = false;
  /// Contiguous, with the shape and dtype of `out`.
  Tensor residual;
  /// Contiguous [tokens, columns], in x's dtype or f32.
  Tensor out;
  /// Whether a row of x with outliers has to keep more than 8 bits against quantized weights.
  bool precise = false;
};

/// What follows the base weights' products in `fast::lora_linear`.
struct LoraArgs {
  /// Without weights, bias or norm. Its y is `products`, plus each token's (x · aᵀ) · b.
  LinearArgs layer;
  /// Contiguous [tokens, the stacks' columns], in the dtype of `layer.out`.
  Tensor products;
  /// Contiguous, for equally many adapters. Not all are empty.
  std::span<const fast::LoraStack> loras;
  /// i32 [tokens].
  Tensor adapters;
};

/// As `fast::route`. NaN is the highest value.
struct RouteArgs {
  static constexpr std::int64_t kMaxExperts = 1024;
  static constexpr std::int64_t kMaxActive = 32;
  static constexpr std::int64_t kMaxGroups = 32;
  /// Added to the sum of the chosen scores, which may be 0.
  static constexpr float kLeastTotal = 1e-20F;

  /// Whether the choice compares the logits themselves. Scores may round to equals.
  static bool goes_by_logits(const fast::RouteOptions& options) {
    return !options.bias.defined() && options.groups == 1;
  }

  /// All tensors are contiguous, and the logits and the options' are f32.
  Tensor logits;
  fast::RouteOptions options;
  fast::Routing out;
};

/// In the next two, an expert out of range throws on the host. A GPU gives anything for its token,
/// and throws at its next download or wait.
inline void check_expert(std::int64_t expert, std::int64_t count) {
  if (expert < 0 || expert >= count)
    fail("expert {} is out of range for {} experts", expert, count);
}

/// Row i of `out` is the product of its input with the matrix that element i of `experts` names.
struct GroupedLinearArgs {
  /// [tokens, in] or [tokens × active, in] with dense rows, and contiguous i32 [tokens, active].
  Tensor x, experts;
  /// [experts, out, in], as in ExpertsArgs.
  Tensor weights;
  /// Contiguous [tokens × active, out], in x's dtype.
  Tensor out;
};

/// As `fast::mix_experts`.
struct ExpertsArgs {
  /// Contiguous, and x is [tokens, width].
  Tensor x;
  fast::Routing routing;
  /// The matrices are from `Backend::pack`. Each is quantized, or has x's dtype, or any float dtype
  /// if x is f32. The biases are contiguous, in x's dtype.
  fast::Mixture mixture;
  /// The mixture's.
  UnaryOp activation = UnaryOp::silu;
  /// Contiguous, with the shape and dtype of x.
  Tensor residual, out;
  /// If this is declined, the op normalizes x itself and asks again.
  const Norm* norm = nullptr;
};

// In the next three, the lists of integers are contiguous. An entry out of range throws on the
// host, and any other device reports it as IndexedArgs says.

/// As `fast::causal_conv`. All floats have one dtype.
struct CausalConvArgs {
  /// Rows are dense.
  Tensor x;
  /// Contiguous.
  Tensor weight, bias;
  std::int64_t dilation = 1;
  std::optional<UnaryOp> activation;
  fast::Sequences sequences;
  /// Contiguous.
  Tensor out;
};

/// As `fast::linear_attention`.
struct LinearAttentionArgs {
  /// Added to the squared length of a head under the delta rule.
  static constexpr float kLengthEps = 1e-6F;

  /// In one dtype, as are `dt`, `beta` and `out`; rows are dense.
  Tensor q, k, v;
  fast::Sequences sequences;
  /// Its lists of floats for each head are contiguous f32.
  fast::LinearAttentionOptions options;
  /// Contiguous.
  Tensor out;
};

/// As `fast::choose_keys`.
struct ChooseKeysArgs {
  /// Contiguous, in one dtype.
  Tensor q, keys;
  /// Its head weights are contiguous f32. The block table may have any strides.
  fast::IndexerOptions options;
  /// Contiguous.
  fast::ChosenKeys out;
};

/// Rotates q and k by position, and stores k and v in a paged cache.
/// Element i < n = inverse_frequencies.size(-1) of a head turns with element i + n, by the angle
/// position × inverse_frequencies[i], computed in f32. Elements from 2n on stay as they are.
struct RotaryArgs {
  bool norms_are_across_heads() const {
    return q_norm != nullptr && q_norm->weight.numel() != q.size(2);
  }

  /// [tokens, heads, dim], [tokens, kv heads, dim] and [tokens, kv heads, dim]; rows are dense.
  Tensor q, k, v;
  /// Contiguous i32 [tokens].
  Tensor positions;
  /// Contiguous f32 [n], or [tokens, n] if they differ from token to token.
  Tensor inverse_frequencies;
  /// Multiplies the sine and the cosine, as YaRN asks.
  float magnitude = 1;
  /// RMSNorms over each head of q and of k, before the rotation. Both are given, or neither. In
  /// DecodeAttentionArgs they may be across the heads instead, and then round their results.
  const Norm* q_norm = nullptr;
  const Norm* k_norm = nullptr;
  /// Contiguous i32 [tokens]: the cache row of each token. A row out of range is skipped.
  Tensor cache_rows;
  /// Contiguous [rows, kv heads, dim].
  Tensor key_cache, value_cache;
  /// Contiguous, with q's shape.
  Tensor rotated_q;
  /// Only in DecodeAttentionArgs, for caches of codes; see StoreCodesArgs.
  Tensor key_scales, value_scales;
};

/// Rounds rows to the 8-bit codes of AttentionOptions. A group's scale is its largest size over the
/// largest code, in bf16, and NaN if it holds one. A code is a value over that, rounded to even.
struct StoreCodesArgs {
  static constexpr float largest_code(DType codes) { return codes == DType::u8 ? 127 : 448; }
  static constexpr int kIntegerZero = 128;

  /// All are contiguous. [tokens, width], and i32 [tokens], of which those out of range are
  /// skipped.
  Tensor values, rows;
  /// [rows, width], and [rows, width / kScaleGroup].
  Tensor codes, scales;
};

/// Rotates and stores one new token of each sequence, which then attends to all of its keys.
struct DecodeAttentionArgs {
  /// Its `rotated_q` receives the result instead.
  RotaryArgs rotary;
  std::int64_t page_size = 0;
  /// As in AttentionOptions. The lengths are contiguous.
  Tensor key_lengths, block_table;
  /// How many keys a query sees, its own included. 0 means all.
  std::int64_t window = 0;
  float scale = 1;
  float softcap = 0;
  /// Contiguous f32 [heads].
  Tensor sinks;
};

/// What multi-head latent attention makes of new tokens. A query or a key is its latent part and
/// then its rotated part, of which all elements turn.
struct Latents {
  /// [tokens, heads, rank] and [tokens, heads, rope dim].
  Tensor absorbed_q, turning_q;
  /// [tokens, rank + rope dim], with the RMSNorm of its latent part.
  Tensor kv;
  Norm norm;
  /// i32 [tokens].
  Tensor positions;
  fast::Rotation rotation;
  /// As in `rotate_neighbours`.
  bool rotates_neighbours = false;
};

/// Joins the parts of the queries, and stores each token's one key.
struct CacheLatentsArgs {
  /// Rows are dense, and all else is contiguous.
  Latents latents;
  /// As in RotaryArgs.
  Tensor cache_rows, cache;
  /// Contiguous [tokens, heads, rank + rope dim].
  Tensor q;
};

struct AttentionArgs {
  /// Always four dimensions: packed tensors come as [1, total, heads, dim]. Rows are dense.
  Tensor q, k, v;
  std::int64_t batch = 0;
  /// As the user gave them, except that `scale` and `max_queries` are set, `causal` is folded into
  /// `window_right`, the windows are below 2^30, `alibi_slopes`, `mask` and the descales are
  /// expanded to their full rank, and the one-dimensional tensors are contiguous. The scales of
  /// k and v have four dimensions too, and their strides over kScaleGroup.
  AttentionOptions options;
  /// [batch or 1, queries, heads, value dim], in q's dtype or bf16 for f8_e4m3; rows are dense.
  Tensor out;
  /// Contiguous f32 [batch or 1, heads, queries].
  Tensor log_sum_exp;
};

/// The gradients of attention's q, k and v, given that of its result.
struct AttentionBackwardArgs {
  static constexpr std::int64_t kMaxDim = 256;

  /// In f32, f16 or bf16, not paged, with dims up to kMaxDim. Its `out` and `log_sum_exp` are
  /// inputs here, and the sinks enter only through the latter.
  AttentionArgs forward;
  /// With the shapes and the dtype of out, q, k and v; rows are dense. Keys that no query sees get
  /// zeros, those past `key_lengths` too.
  Tensor grad_out, grad_q, grad_k, grad_v;
};

/// Draws one token for each row of logits; see SamplingRow.
struct SampleArgs {
  /// Contiguous f32 [rows, vocabulary]. Kernels may overwrite it.
  Tensor logits;
  /// Contiguous i32 [rows, SamplingRow::kWords], holding a SamplingRow each.
  Tensor rows;
  /// Contiguous i32 [slots, vocabulary]: each token's count in a slot's sequence. It is read, and
  /// counts the new token, only for rows with a penalty.
  Tensor counts;
  /// i32 [slots] and f32 [slots], contiguous. A row writes its slot: the token, and its
  /// log-probability by the logits as they came.
  Tensor tokens, logprobs;

  // These are contiguous too. Without one, a row's wish for it is ignored.

  /// i32 [slots, ceil(vocabulary / 32)]: bit t % 32 of word t / 32 allows token t.
  Tensor masks;
  /// Finite f32 [slots, vocabulary].
  Tensor biases;
  /// i32 and f32 [slots, n], with n up to the vocabulary: a row writes the first of its slot's
  /// entries, likeliest first and equals by id. Both are given, or neither.
  Tensor top_tokens, top_logprobs;
};

// Each list has a line for each kernel: its name, and what it takes. Backend's methods, and their
// counterparts in the CPU's and the CUDA backend, are declared from these.

/// What every backend has.
#define WICK_PRIMITIVE_KERNELS(KERNEL)  \
  KERNEL(copy, CopyArgs)                \
  KERNEL(fill, FillArgs)                \
  KERNEL(fill_normal, FillNormalArgs)   \
  KERNEL(fill_uniform, FillUniformArgs) \
  KERNEL(unary, UnaryArgs)              \
  KERNEL(binary, BinaryArgs)            \
  KERNEL(where, WhereArgs)              \
  KERNEL(reduce, ReduceArgs)            \
  KERNEL(cumsum, CumsumArgs)            \
  KERNEL(argsort, ArgsortArgs)          \
  KERNEL(index_select, IndexSelectArgs) \
  KERNEL(gather, IndexedArgs)           \
  KERNEL(scatter, IndexedArgs)          \
  KERNEL(matmul, MatmulArgs)            \
  KERNEL(pool, PoolArgs)

/// What a backend may decline, for any call. The op's composed form then runs.
#define WICK_FUSED_KERNELS(KERNEL)                  \
  KERNEL(softmax, SoftmaxArgs)                      \
  KERNEL(norm, NormArgs)                            \
  KERNEL(gated_norm, GatedNormArgs)                 \
  KERNEL(norm_backward, NormBackwardArgs)           \
  KERNEL(group_norm, GroupNormArgs)                 \
  KERNEL(cross_entropy, CrossEntropyArgs)           \
  KERNEL(adamw, AdamWArgs)                          \
  KERNEL(linear, LinearArgs)                        \
  KERNEL(convolve, ConvolutionArgs)                 \
  KERNEL(lora, LoraArgs)                            \
  KERNEL(route, RouteArgs)                          \
  KERNEL(grouped_linear, GroupedLinearArgs)         \
  KERNEL(experts, ExpertsArgs)                      \
  KERNEL(causal_conv, CausalConvArgs)               \
  KERNEL(linear_attention, LinearAttentionArgs)     \
  KERNEL(choose_keys, ChooseKeysArgs)               \
  KERNEL(rotate_and_cache, RotaryArgs)              \
  KERNEL(store_codes, StoreCodesArgs)               \
  KERNEL(decode_attention, DecodeAttentionArgs)     \
  KERNEL(cache_latents, CacheLatentsArgs)           \
  KERNEL(attention, AttentionArgs)                  \
  KERNEL(attention_backward, AttentionBackwardArgs) \
  KERNEL(sample, SampleArgs)

}  // namespace wick
