#include "wick/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/backend.h"
#include "core/fail.h"
#include "ops/arguments.h"

namespace wick {
namespace {

/// A window this wide or wider counts as unlimited, so that kernels can add it in 32 bits.
constexpr std::int64_t kUnlimitedWindow = std::int64_t{1} << 30;

/// What the shapes say about a call. The lengths themselves stay on the device.
struct Sizes {
  std::int64_t batch = 0;
  std::int64_t heads = 0;
  std::int64_t max_queries = 0;
  std::int64_t max_keys = 0;
};

Sizes check_queries(Arguments& check, const Tensor& q, const AttentionOptions& options) {
  const Argument queries = check("q", q).floating();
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
    fail("attention: max_queries must be 0 or more, but is {}", options.max_queries);
  }
  return {.batch = options.query_offsets.numel() - 1,
          .heads = q.size(1),
          .max_queries = options.max_queries > 0 ? options.max_queries : q.size(0)};
}

/// Returns the most keys that a sequence can have.
std::int64_t check_paged_keys(Arguments& check, const Tensor& k, std::int64_t batch,
                              std::int64_t dim, const AttentionOptions& options) {
  if (options.key_offsets.defined()) {
    fail("attention: keys are either packed or paged, but got key_offsets and block_table");
  }
  if (!options.key_lengths.defined()) fail("attention: block_table needs key_lengths");
  check("block_table", options.block_table)
      .dtype(DType::i32)
      .shape({batch, kAnySize}, "[batch, pages]");
  check("k", k).shape({kAnySize, kAnySize, kAnySize, dim}, "[pages, page size, kv heads, dim]");
  if (!std::has_single_bit(static_cast<std::uint64_t>(k.size(1)))) {
    fail("attention: the page size of k must be a power of two, but is {}", k.size(1));
  }
  return options.block_table.size(1) * k.size(1);
}

/// Returns the most keys that a sequence can have.
std::int64_t check_keys(Arguments& check, const Tensor& q, const Tensor& k, std::int64_t batch,
                        const AttentionOptions& options) {
  const Argument keys = check("k", k).dtype(q.dtype());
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
  check("v", v).dtype(q.dtype()).shape(values, "k's shape, with any dim");
  if (q.size(-1) == 0 || v.size(-1) == 0) {
    fail("attention: q and v must have a dim above 0, but are {} and {}", q.shape(), v.shape());
  }
  if (const std::int64_t kv_heads = k.size(-2); kv_heads == 0 || sizes.heads % kv_heads != 0) {
    fail("attention: q's heads must be a multiple of k's {}, but are {}", kv_heads, sizes.heads);
  }
  return sizes;
}

std::int64_t checked_window(std::string_view name, std::int64_t window) {
  if (window < -1) fail("attention: {} must be -1 (unlimited) or more, but is {}", name, window);
  return window < kUnlimitedWindow ? window : -1;
}

/// Checks what changes the scores, and returns the options as kernels take them.
AttentionOptions checked_options(Arguments& check, const Tensor& q, const Sizes& sizes,
                                 AttentionOptions options) {
  if (!options.scale) options.scale = 1 / std::sqrt(static_cast<float>(q.size(-1)));
  if (!std::isfinite(*options.scale)) {
    fail("attention: scale must be finite, but is {}", *options.scale);
  }
  if (!std::isfinite(options.softcap) || options.softcap < 0) {
    fail("attention: softcap must be finite and 0 or more, but is {}", options.softcap);
  }
  options.window_left = checked_window("window_left", options.window_left);
  options.window_right = checked_window("window_right", options.window_right);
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
    if (mask.dtype() != q.dtype()) argument.dtype_in({DType::boolean, DType::f32});
    mask = mask.expand(scores);
  }
  for (Tensor* list :
       {&options.sinks, &options.query_offsets, &options.key_offsets, &options.key_lengths}) {
    if (list->defined()) *list = list->contiguous();
  }
  return options;
}

Tensor as_batched(const Tensor& x) { return with_dense_rows(x.dim() == 3 ? x.unsqueeze(0) : x); }

/// Without keys, every row is fully masked, and its softmax holds only the sink.
void attend_to_nothing(const AttentionArgs& args) {
  Backend& backend = Backend::of(args.out);
  backend.fill(0, 0, args.out);
  if (!args.log_sum_exp.defined()) return;
  if (args.options.sinks.defined()) {
    args.log_sum_exp.copy_(args.options.sinks.unsqueeze(1));
  } else {
    backend.fill(-std::numeric_limits<double>::infinity(), 0, args.log_sum_exp);
  }
}

}  // namespace

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options) {
  Arguments check("attention");
  const Sizes sizes = check_inputs(check, q, k, v, options);
  AttentionArgs args{.batch = sizes.batch, .options = checked_options(check, q, sizes, options)};
  args.q = as_batched(q);
  args.k = as_batched(k);
  args.v = as_batched(v);
  Shape shape = q.shape();
  shape[q.dim() - 1] = v.size(-1);
  Tensor out = Tensor::empty(shape, q.dtype(), q.device());
  args.out = as_batched(out);
  if (options.log_sum_exp != nullptr) {
    args.log_sum_exp =
        Tensor::empty({args.q.size(0), sizes.heads, args.q.size(1)}, DType::f32, q.device());
  }

  if (out.numel() > 0) {
    if (sizes.batch == 0 || sizes.max_keys == 0 || k.numel() == 0) {
      attend_to_nothing(args);
    } else {
      Backend::of(q).attention(args);
    }
  }
  if (options.log_sum_exp != nullptr) {
    *options.log_sum_exp = q.dim() == 3 ? args.log_sum_exp.squeeze(0) : args.log_sum_exp;
  }
  return out;
}

}  // namespace wick
