#include <cmath>
#include <limits>
#include <vector>

#include "core/arithmetic.h"
#include "ops/arguments.h"
#include "ops/composed.h"
#include "wick/ops.h"

namespace wick {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Finds each sequence's rows in a fixed, packed or paged tensor.
class Sequences {
 public:
  Sequences(const Tensor& offsets, const Tensor& lengths, Tensor block_table)
      : block_table_(std::move(block_table)) {
    if (offsets.defined()) offsets_ = offsets.to_vector<std::int64_t>();
    if (lengths.defined()) lengths_ = lengths.to_vector<std::int64_t>();
  }

  /// [rows, ...] of sequence b. It is a view unless x is paged.
  Tensor of(const Tensor& x, std::int64_t b) const {
    const Tensor rows = block_table_.defined() ? gather_pages(x, b)
                        : offsets_.empty()     ? x.select(0, b)
                                               : x.slice(0, offsets_[b], offsets_[b + 1]);
    return lengths_.empty() ? rows : rows.slice(0, 0, lengths_[b]);
  }

 private:
  Tensor gather_pages(const Tensor& x, std::int64_t b) const {
    const Tensor pages = block_table_.select(0, b).slice(0, 0, ceil_div(lengths_[b], x.size(1)));
    return index_select(x, 0, pages).view({pages.numel() * x.size(1), x.size(2), x.size(3)});
  }

  std::vector<std::int64_t> offsets_;
  std::vector<std::int64_t> lengths_;
  Tensor block_table_;
};

/// [rows, own heads, dim] as [heads, rows, dim], where neighbouring heads share one.
Tensor by_head(const Tensor& x, std::int64_t heads) {
  const Tensor shared = x.transpose(0, 1).unsqueeze(1);
  return shared.expand({-1, heads / x.size(1), -1, -1}).reshape({heads, x.size(0), x.size(2)});
}

/// The part of a mask for the [heads, queries, keys] scores of sequence b.
Tensor mask_for(Tensor mask, std::int64_t b, const Tensor& scores) {
  while (mask.dim() < 4) mask = mask.unsqueeze(0);
  mask = mask.select(0, mask.size(0) == 1 ? 0 : b);
  return mask.slice(1, 0, scores.size(1)).slice(2, 0, scores.size(2));
}

/// Caps, biases and masks the [heads, queries, keys] scores of sequence b.
Tensor adjust(Tensor scores, std::int64_t b, const AttentionOptions& options) {
  const std::int64_t queries = scores.size(1);
  const std::int64_t keys = scores.size(2);
  const Tensor positions = arange(queries, DType::i64, scores.device()) + (keys - queries);
  const Tensor ahead = arange(keys, DType::i64, scores.device()) - positions.unsqueeze(1);
  const auto keep = [&](const Tensor& kept) { scores = where(kept, scores, -kInfinity); };
  const auto keep_within = [&](const Tensor& distance, std::int64_t window) {
    if (window < 0 || window >= queries + keys) return;
    keep(le(distance, window));
  };

  if (options.softcap > 0) scores = tanh(scores / options.softcap) * options.softcap;
  if (const Tensor& slopes = options.alibi_slopes; slopes.defined()) {
    const Tensor own = slopes.dim() == 2 ? slopes.select(0, b) : slopes;
    scores = scores - own.unsqueeze(1).unsqueeze(2) * abs(ahead);
  }
  if (const Tensor& bias = options.relative_bias; bias.defined()) {
    const std::int64_t reach = bias.size(1) / 2;
    const Tensor entries = clamp(ahead, -reach, reach).flatten() + reach;
    scores = scores + index_select(bias, 1, entries).view(scores.shape());
  }
  if (options.mask.defined()) {
    const Tensor mask = mask_for(options.mask, b, scores);
    if (mask.dtype() == DType::boolean) {
      keep(mask);
    } else {
      scores = scores + mask;
    }
  }
  keep_within(-ahead, options.window_left);
  keep_within(ahead, options.causal ? 0 : options.window_right);
  return scores;
}

struct SoftmaxParts {
  /// [heads, queries, keys]. A fully masked row's are 0.
  Tensor weights;
  /// [heads, queries, 1]: the log of each softmax's denominator.
  Tensor log_totals;
};

SoftmaxParts softmax_with_sinks(const Tensor& scores, const Tensor& sinks) {
  const Tensor sink = sinks.defined() ? sinks.reshape({-1, 1, 1})
                                      : full({}, -kInfinity, scores.dtype(), scores.device());
  const Tensor all = cat({scores, sink.expand({scores.size(0), scores.size(1), 1})}, 2);
  const Tensor highest = maximum(amax(all.detach(), 2, true), std::numeric_limits<float>::lowest());
  const Tensor total = sum(exp(all - highest), 2, true);
  return {exp(scores - highest) / where(eq(total, 0), 1, total), highest + log(total)};
}

/// Puts each sequence's [rows, ...] in its place among `shape`'s, and `gap` in any others.
Tensor assembled(const Tensors& parts, const Tensor& offsets, const Shape& shape,
                 const Tensor& gap) {
  if (!offsets.defined()) return parts.empty() ? gap.expand(shape).clone() : stack(parts);
  const std::vector<std::int64_t> starts = offsets.to_vector<std::int64_t>();
  Tensors pieces = parts;
  pieces.insert(pieces.begin(), gap.expand(shape).slice(0, 0, starts.front()));
  pieces.push_back(gap.expand(shape).slice(0, starts.back(), shape[0]));
  return cat(pieces);
}

}  // namespace

Tensor composed::attention(const Tensor& q, const Tensor& k, const Tensor& v,
                           const AttentionOptions& options) {
  const Sequences queries(options.query_offsets, {}, {});
  const Sequences keys(options.key_offsets, options.key_lengths, options.block_table);
  const std::int64_t batch = q.dim() == 3 ? options.query_offsets.numel() - 1 : q.size(0);
  const std::int64_t heads = q.size(-2);
  const double scale =
      options.scale ? *options.scale : 1 / std::sqrt(static_cast<double>(q.size(-1)));

  const DType wide = q.dtype() == DType::f64 ? DType::f64 : DType::f32;
  const Tensor wide_q = q.to(wide);
  const Tensor wide_k = k.to(wide);
  const Tensor wide_v = v.to(wide);

  Tensors outs;
  Tensors log_totals;
  for (std::int64_t b = 0; b < batch; ++b) {
    const auto operand = [&](const Tensor& rows, const Tensor& descale) {
      if (!descale.defined()) return by_head(rows, heads);
      const Tensor factors = descale.expand({batch, k.size(-2)}).narrow(0, b, 1).unsqueeze(2);
      return by_head(rows, heads) * by_head(factors, heads);
    };
    const Tensor products = matmul(operand(queries.of(wide_q, b), options.q_descale),
                                   operand(keys.of(wide_k, b), options.k_descale).transpose(1, 2));
    const SoftmaxParts parts =
        softmax_with_sinks(adjust(products * scale, b, options), options.sinks);
    const Tensor values = operand(keys.of(wide_v, b), options.v_descale);
    outs.push_back(matmul(parts.weights, values).transpose(0, 1));
    log_totals.push_back(parts.log_totals.squeeze(2).transpose(0, 1));
  }

  Shape shape = q.shape();
  shape.erase(q.dim() - 1);
  if (options.log_sum_exp != nullptr) {
    const Tensor none = full({}, -kInfinity, wide, q.device());
    *options.log_sum_exp = contiguous_as(
        assembled(log_totals, options.query_offsets, shape, none).transpose(-2, -1), DType::f32);
  }
  shape.push_back(v.size(-1));
  return assembled(outs, options.query_offsets, shape, zeros({}, wide, q.device()))
      .to(q.dtype() == DType::f8_e4m3 ? DType::bf16 : q.dtype());
}

}  // namespace wick
