#include "ops/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/fail.h"
#include "ops/arguments.h"
#include "ops/cache_codes.h"
#include "ops/composed.h"

namespace wick {
namespace {

/// A window this wide or wider counts as unlimited, so that kernels can add it in 32 bits.
constexpr std::int64_t kUnlimitedWindow = std::int64_t{1} << 30;

/// What the shapes say about a call. The lengths themselves stay on the device.
struct Sizes {
  std::int64_t batch = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t max_queries = 0;
  std::int64_t max_keys = 0;
};

Sizes check_queries(Arguments& check, const Tensor& q, const AttentionOptions& options) {
  const Argument queries =
      check("q", q).dtype_in({DType::f32, DType::f16, DType::bf16, DType::f64, DType::f8_e4m3});
  if (!options.query_offsets.defined()) {
    queries.shape({kAnySize, kAnySize, kAnySize, kAnySize},
                  "[batch, queries, heads, dim] without query_offsets");
    return {.batch = q.size(0), .heads = q.size(2), .max_queries = q.size(1)};
  }
  queries.shape({kAnySize, kAnySize, kAnySize}, "[total, heads, dim] with query_offsets");
  const Argument offsets = check("query_offsets", options.query_offsets);
  offsets.dtype(DType::i32).shape({kAnySize}, "[batch + 1]");
  if (options.query_offsets.numel() == 0) offsets.reject("be [batch + 1]", "is [0]");
  if (options.max_queries < 0) {
    fail("{}: max_queries must be 0 or more, but is {}", check.op(), options.max_queries);
  }
  return {.batch = options.query_offsets.numel() - 1,
          .heads = q.size(1),
          .max_queries = options.max_queries > 0 ? options.max_queries : q.size(0)};
}

/// Returns the most keys that a sequence can have.
std::int64_t check_paged_keys(Arguments& check, const Tensor& k, std::int64_t batch,
                              std::int64_t dim, const AttentionOptions& options) {
  if (options.key_offsets.defined()) {
    fail("{}: keys are either packed or paged, but got key_offsets and block_table", check.op());
  }
  if (!options.key_lengths.defined()) fail("{}: block_table needs key_lengths", check.op());
  check("block_table", options.block_table)
      .dtype(DType::i32)
      .shape({batch, kAnySize}, "[batch, pages]");
  check("k", k).shape({kAnySize, kAnySize, kAnySize, dim}, "[pages, page size, kv heads, dim]");
  if (!std::has_single_bit(static_cast<std::uint64_t>(k.size(1)))) {
    fail("{}: the page size of k must be a power of two, but is {}", check.op(), k.size(1));
  }
  return options.block_table.size(1) * k.size(1);
}

bool has_codes(const AttentionOptions& options) {
  return options.k_scales.defined() || options.v_scales.defined();
}

/// Returns the most keys that a sequence can have.
std::int64_t check_keys(Arguments& check, const Tensor& q, const Tensor& k, std::int64_t batch,
                        const AttentionOptions& options) {
  if (has_codes(options)) check("q", q).floating();
  const Argument keys = has_codes(options) ? check_codes(check, "k", k, options.k_scales)
                                           : check("k", k).dtype(q.dtype());
  const std::int64_t dim = q.size(-1);
  if (options.key_lengths.defined()) {
    check("key_lengths", options.key_lengths).dtype(DType::i32).shape({batch}, "[batch]");
  }
  if (options.block_table.defined()) return check_paged_keys(check, k, batch, dim, options);
  if (options.key_offsets.defined()) {
    check("key_offsets", options.key_offsets).dtype(DType::i32).shape({batch + 1}, "[batch + 1]");
    keys.shape({kAnySize, kAnySize, dim}, "[total, kv heads, dim]");
    return k.size(0);
  }
  keys.shape({batch, kAnySize, kAnySize, dim}, "[batch, keys, kv heads, dim]");
  return k.size(1);
}

Sizes check_inputs(Arguments& check, const Tensor& q, const Tensor& k, const Tensor& v,
                   const AttentionOptions& options) {
  Sizes sizes = check_queries(check, q, options);
  sizes.max_keys = check_keys(check, q, k, sizes.batch, options);
  Shape values = k.shape();
  values[k.dim() - 1] = kAnySize;
  check("v", v).dtype(k.dtype()).shape(values, "k's shape, with any dim");
  if (has_codes(options)) check_codes(check, "v", v, options.v_scales);
  if (q.size(-1) == 0 || v.size(-1) == 0) {
    fail("{}: q and v must have a dim above 0, but are {} and {}", check.op(), q.shape(),
         v.shape());
  }
  sizes.kv_heads = k.size(-2);
  if (sizes.kv_heads == 0 || sizes.heads % sizes.kv_heads != 0) {
    fail("{}: q's heads must be a multiple of k's {}, but are {}", check.op(), sizes.kv_heads,
         sizes.heads);
  }
  return sizes;
}

std::int64_t checked_window(const Arguments& check, std::string_view name, std::int64_t window) {
  if (window < -1)
    fail("{}: {} must be -1 (unlimited) or more, but is {}", check.op(), name, window);
  return window < kUnlimitedWindow ? window : -1;
}

DType result_dtype_for(const Tensor& q) {
  return q.dtype() == DType::f8_e4m3 ? DType::bf16 : q.dtype();
}

Shape result_shape_for(const Tensor& q, const Tensor& v) {
  Shape shape = q.shape();
  shape[q.dim() - 1] = v.size(-1);
  return shape;
}

Shape log_sum_exp_shape_for(const Tensor& q) {
  return q.dim() == 3 ? Shape{q.size(1), q.size(0)} : Shape{q.size(0), q.size(2), q.size(1)};
}

/// Checks what changes the scores, and returns the options as kernels take them.
AttentionOptions checked_options(Arguments& check, const Tensor& q, const Sizes& sizes,
                                 AttentionOptions options) {
  if (!options.scale) options.scale = 1 / std::sqrt(static_cast<float>(q.size(-1)));
  if (!std::isfinite(*options.scale)) {
    fail("{}: scale must be finite, but is {}", check.op(), *options.scale);
  }
  if (!std::isfinite(options.softcap) || options.softcap < 0) {
    fail("{}: softcap must be finite and 0 or more, but is {}", check.op(), options.softcap);
  }
  options.window_left = checked_window(check, "window_left", options.window_left);
  options.window_right = checked_window(check, "window_right", options.window_right);
  if (options.causal) options.window_right = 0;
  options.max_queries = std::min(sizes.max_queries, q.size(-3));

  if (Tensor& slopes = options.alibi_slopes; slopes.defined()) {
    const Shape each = {sizes.batch, sizes.heads};
    check("alibi_slopes", slopes)
        .dtype(DType::f32)
        .shape(slopes.dim() == 2 ? each : Shape{sizes.heads}, "[heads] or [batch, heads]");
    slopes = slopes.expand(each);
  }
  if (options.sinks.defined()) {
    check("sinks", options.sinks).dtype(DType::f32).shape({sizes.heads}, "[heads]");
  }
  if (Tensor& mask = options.mask; mask.defined()) {
    const Shape scores = {sizes.batch, sizes.heads, sizes.max_queries, sizes.max_keys};
    const Argument argument = check("mask", mask).broadcasts_to(scores);
    if (mask.dtype() != result_dtype_for(q)) argument.dtype_in({DType::boolean, DType::f32});
    mask = mask.expand(scores);
  }
  if (const Tensor& bias = options.relative_bias; bias.defined()) {
    const Argument argument = check("relative_bias", bias);
    argument.dtype(DType::f32).shape({sizes.heads, kAnySize}, "[heads, 2 × reach + 1]");
    if (bias.size(1) % 2 == 0 || bias.size(1) > kUnlimitedWindow) {
      argument.reject("be [heads, 2 × reach + 1]", fmt::format("is {}", bias.shape()));
    }
    if (options.mask.defined()) argument.reject("come without a mask", "has one");
  }
  for (const auto& [name, descale] : {std::pair("q_descale", &options.q_descale),
                                      {"k_descale", &options.k_descale},
                                      {"v_descale", &options.v_descale}}) {
    if (!descale->defined()) continue;
    const Shape each = {sizes.batch, sizes.kv_heads};
    const Argument argument = check(name, *descale).dtype(DType::f32).broadcasts_to(each);
    if (q.dtype() != DType::f8_e4m3) {
      argument.reject("come with f8_e4m3 inputs", fmt::format("q is {}", q.dtype()));
    }
    *descale = descale->expand(each);
  }
  for (Tensor* list : {&options.sinks, &options.query_offsets, &options.key_offsets,
                       &options.key_lengths, &options.relative_bias}) {
    if (list->defined()) *list = list->contiguous();
  }
  return options;
}

Tensor as_batched(const Tensor& x) { return with_dense_rows(x.dim() == 3 ? x.unsqueeze(0) : x); }

/// A kernel finds a code's scale from the code's own offset.
void lay_out_alike(Tensor& codes, Tensor& scales) {
  scales = as_batched(scales);
  for (int d = 0; d + 1 < codes.dim(); ++d) {
    if (codes.size(d) == 1 || codes.stride(d) == scales.stride(d) * kScaleGroup) continue;
    codes = codes.contiguous();
    scales = scales.contiguous();
  }
}

/// Everything but the results.
AttentionArgs checked_inputs(Arguments& check, const Tensor& q, const Tensor& k, const Tensor& v,
                             const AttentionOptions& options) {
  const Sizes sizes = check_inputs(check, q, k, v, options);
  AttentionArgs args{.batch = sizes.batch, .options = checked_options(check, q, sizes, options)};
  args.q = as_batched(q);
  args.k = as_batched(k);
  args.v = as_batched(v);
  if (has_codes(options)) {
    lay_out_alike(args.k, args.options.k_scales);
    lay_out_alike(args.v, args.options.v_scales);
  }
  return args;
}

Argument check_out(Arguments& check, std::string_view name, const Tensor& out, const Tensor& q,
                   const Tensor& v) {
  return check(name, out)
      .dtype(result_dtype_for(q))
      .shape(result_shape_for(q, v), "q's shape, with v's dim");
}

Argument check_log_sum_exp(Arguments& check, const Tensor& log_sum_exp, const Tensor& q) {
  return check("log_sum_exp", log_sum_exp)
      .dtype(DType::f32)
      .shape(log_sum_exp_shape_for(q), q.dim() == 3 ? "[heads, total]" : "[batch, heads, queries]")
      .contiguous();
}

void attach(const AttentionResult& result, AttentionArgs& args) {
  args.out = as_batched(result.out);
  const Tensor& totals = result.log_sum_exp;
  if (totals.defined()) args.log_sum_exp = totals.dim() == 2 ? totals.unsqueeze(0) : totals;
}

}  // namespace

AttentionArgs checked_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                const AttentionOptions& options, const AttentionResult& result) {
  Arguments check("attention", Accepts::fp8);
  AttentionArgs args = checked_inputs(check, q, k, v, options);
  if (q.dtype() == DType::f64) check("q", q).floating();
  check_out(check, "out", result.out, q, v).dense_rows().writable();
  if (result.log_sum_exp.defined()) check_log_sum_exp(check, result.log_sum_exp, q).writable();
  attach(result, args);
  return args;
}

AttentionBackwardArgs checked_attention_backward(const Tensor& q, const Tensor& k, const Tensor& v,
                                                 const AttentionOptions& options,
                                                 const AttentionResult& result,
                                                 const AttentionGradients& gradients) {
  Arguments check("attention_backward");
  if (options.block_table.defined()) {
    fail("attention_backward: block_table must be left out, since paged keys have no gradient");
  }
  if (has_codes(options)) fail("attention_backward: 8-bit keys and values have no gradient");
  check("q", q).floating();
  AttentionBackwardArgs args{.forward = checked_inputs(check, q, k, v, options)};
  for (const auto& [name, x] : {std::pair("q", &q), {"v", &v}}) {
    if (x->size(-1) <= AttentionBackwardArgs::kMaxDim) continue;
    check(name, *x).reject(fmt::format("have a dim of at most {}", AttentionBackwardArgs::kMaxDim),
                           fmt::format("is {}", x->shape()));
  }
  check_out(check, "out", result.out, q, v);
  check_log_sum_exp(check, result.log_sum_exp, q);
  check_out(check, "grad_out", gradients.out, q, v);
  const auto checked_gradient = [&](std::string_view name, const Tensor& gradient,
                                    const Tensor& x) {
    check(name, gradient)
        .dtype(x.dtype())
        .shape(x.shape(), "its input's shape")
        .dense_rows()
        .writable();
    return as_batched(gradient);
  };
  args.grad_q = checked_gradient("grad_q", gradients.q, q);
  args.grad_k = checked_gradient("grad_k", gradients.k, k);
  args.grad_v = checked_gradient("grad_v", gradients.v, v);
  args.grad_out = as_batched(gradients.out);
  attach(result, args.forward);
  return args;
}

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options) {
  Arguments check("attention", Accepts::fp8);
  AttentionArgs args = checked_inputs(check, q, k, v, options);
  const bool needs_gradient = is_recorded(q, k, v, options.mask, options.alibi_slopes,
                                          options.sinks, options.relative_bias);
  if (needs_gradient) check("q", q).real();
  refuse_gradient("attention", {options.q_descale, options.k_descale, options.v_descale,
                                options.k_scales, options.v_scales});
  if (q.dtype() == DType::f64 || (needs_gradient && !has_backward_kernel(q, v, options))) {
    return composed::attention(q, k, v, options);
  }

  Recording step("attention", q, k, v);
  AttentionResult result{Tensor::empty(result_shape_for(q, v), result_dtype_for(q), q.device())};
  if (step || options.log_sum_exp != nullptr) {
    result.log_sum_exp = Tensor::empty(log_sum_exp_shape_for(q), DType::f32, q.device());
  }
  attach(result, args);
  run_attention(args);
  if (step) record_attention(step, q, k, v, options, result);
  result = {step.result(result.out), step.result(result.log_sum_exp)};
  if (options.log_sum_exp != nullptr) *options.log_sum_exp = result.log_sum_exp;
  return result.out;
}

Tensor composed::attention(const Tensor& q, const Tensor& k, const Tensor& v,
                           const AttentionOptions& options) {
  Arguments check("attention", Accepts::fp8);
  const auto [out, log_sum_exp] = attend(checked_inputs(check, q, k, v, options), Lengths::on_host);
  if (options.log_sum_exp != nullptr) {
    *options.log_sum_exp = contiguous_as(log_sum_exp.reshape(log_sum_exp_shape_for(q)), DType::f32);
  }
  return out.view(result_shape_for(q, v)).to(result_dtype_for(q));
}

}  // namespace wick
