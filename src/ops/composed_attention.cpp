#include <algorithm>
#include <limits>

#include "core/arithmetic.h"
#include "core/backend.h"
#include "ops/arguments.h"
#include "ops/attention.h"
#include "ops/cache_codes.h"
#include "ops/indexing.h"

// One sequence at a time, padded to a bound that the host knows. Its lengths stay on the device.
namespace wick {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// A sequence's queries are taken in slabs with about this many scores.
constexpr std::int64_t kSlabScores = std::int64_t{1} << 22;

/// Entry `index[i]` of x for each i. Unlike `index_select`, it copies no other part of a strided x.
Tensor entries_of(const Tensor& x, const Tensor& index) {
  if (x.dtype() == DType::f8_e4m3) {
    return reinterpret(entries_of(reinterpret(x, DType::u8), index), x.dtype());
  }
  Shape shape = x.shape();
  shape[0] = index.numel();
  return gather(x, 0, along_first(index.to(DType::i64), shape));
}

/// Where one sequence's queries, or its keys, lie in a fixed, packed or paged tensor.
class SequenceRows {
 public:
  /// A sequence has at most `most` rows.
  SequenceRows(const Tensor& x, std::int64_t b, const Tensor& offsets, const Tensor& lengths,
               std::int64_t most, composed::Lengths where_read)
      : part_(offsets.defined() ? 0 : b) {
    const auto element = [](const Tensor& list, std::int64_t i) {
      return list.select(0, i).to(DType::i64);
    };
    count_ = offsets.defined() ? element(offsets, b + 1) - element(offsets, b)
                               : full({}, most, DType::i64, x.device());
    if (lengths.defined()) count_ = minimum(count_, element(lengths, b));
    const bool varies = offsets.defined() || lengths.defined();
    if (varies && where_read == composed::Lengths::on_host) {
      most = std::clamp<std::int64_t>(count_.item<std::int64_t>(), 0, most);
    }
    order_ = arange(most, DType::i64, x.device());
    is_real_ = lt(order_, count_);
    if (varies) {
      places_ = where(is_real_, offsets.defined() ? order_ + element(offsets, b) : order_, 0);
    }
  }

  /// The rows lie in these pages instead. Those before row `first` may be gone.
  void page(const Tensor& pages, std::int64_t page_size, const Tensor& first) {
    const Tensor starts =
        arange(ceil_div(size(), page_size), DType::i64, pages.device()) * page_size;
    const Tensor is_read = lt(starts, count_) & gt(starts + page_size, first);
    pages_ = where(is_read, pages.narrow(0, 0, starts.numel()), 0);
    is_real_ = is_real_ & ge(order_, first);
  }

  /// With the padding.
  std::int64_t size() const { return order_.numel(); }
  /// i64 []: without it.
  const Tensor& count() const { return count_; }
  /// i64 [size]: 0, 1, 2 and so on.
  const Tensor& order() const { return order_; }
  /// bool [size].
  const Tensor& is_real() const { return is_real_; }
  /// i64 [size]: the row of each in its part of the tensor, and 0 for padding.
  const Tensor& places() const { return places_.defined() ? places_ : order_; }

  /// [heads, size, dim] in f32 or f64. Padding is 0, whatever lies there.
  Tensor read(const Tensor& x, const Tensor& scales = {}) const {
    const Tensor wide = scales.defined()
                            ? Codes{rows_of(x), rows_of(scales)}.values()
                            : rows_of(x).to(x.dtype() == DType::f64 ? DType::f64 : DType::f32);
    return (places_.defined() ? where(is_real_.view({size(), 1, 1}), wide, 0) : wide)
        .transpose(0, 1);
  }

  /// The reverse of `read`, for an f32 x that is not paged. Padding has to be 0.
  void add_to(const Tensor& x, const Tensor& by_head) const {
    if (by_head.numel() == 0) return;
    const Tensor rows = by_head.transpose(0, 1);
    const Tensor index = along_first(places(), rows.shape());
    Backend::of(x).scatter({x.select(0, part_), 0, index, rows, /*add=*/true});
  }

 private:
  Tensor rows_of(const Tensor& x) const {
    if (pages_.defined()) return entries_of(x, pages_).flatten(0, 1).narrow(0, 0, size());
    const Tensor own = x.select(0, part_);
    return places_.defined() ? entries_of(own, places_) : own.narrow(0, 0, size());
  }

  std::int64_t part_;
  Tensor count_, order_, is_real_;
  /// Undefined unless the sequences differ in length.
  Tensor places_;
  Tensor pages_;
};

/// The most keys that a sequence can have.
std::int64_t most_keys(const AttentionArgs& args) {
  const AttentionOptions& options = args.options;
  if (args.k.numel() == 0) return 0;
  if (options.block_table.defined()) return options.block_table.size(1) * args.k.size(1);
  const bool attends_to_itself = options.key_offsets.defined() && options.query_offsets.defined() &&
                                 options.key_offsets.data() == options.query_offsets.data();
  return attends_to_itself ? std::min(options.max_queries, args.k.size(1)) : args.k.size(1);
}

/// Neighbouring heads of a [heads, rows, n] share one of b's [kv heads, n, columns].
Tensor multiply_in_groups(const Tensor& a, const Tensor& b) {
  const std::int64_t rows = a.size(0) / b.size(0) * a.size(1);
  return matmul(a.reshape({b.size(0), rows, a.size(2)}), b).view({a.size(0), a.size(1), b.size(2)});
}

/// aᵀ b of two [heads, rows, ...], summed over the heads that share one of `kv_heads`.
Tensor sum_in_groups(const Tensor& a, const Tensor& b, std::int64_t kv_heads) {
  const std::int64_t rows = a.size(0) / kv_heads * a.size(1);
  return matmul(a.reshape({kv_heads, rows, a.size(2)}).transpose(1, 2),
                b.reshape({kv_heads, rows, b.size(2)}));
}

/// The operands and the scores of sequence b.
struct AttendingSequence {
  AttendingSequence(const AttentionArgs& args, std::int64_t index, composed::Lengths lengths)
      : options(args.options),
        b(index),
        queries(args.q, b, options.query_offsets, {}, options.max_queries, lengths),
        keys(args.k, b, options.key_offsets, options.key_lengths, most_keys(args), lengths),
        first_position(keys.count() - queries.count()) {
    if (options.block_table.defined()) {
      keys.page(options.block_table.select(0, b), args.k.size(1),
                options.window_left < 0 ? zeros({}, DType::i64, args.k.device())
                                        : first_position - options.window_left);
    }
    const auto descaled = [&](const Tensor& x, const Tensor& descale) {
      if (!descale.defined()) return x;
      const Tensor of_heads =
          repeat_interleave(descale.select(0, b), x.size(0) / descale.size(1), 0);
      return x * of_heads.view({x.size(0), 1, 1});
    };
    q = descaled(queries.read(args.q), options.q_descale);
    k = descaled(keys.read(args.k, options.k_scales), options.k_descale);
    v = descaled(keys.read(args.v, options.v_scales), options.v_descale);
  }

  /// Calls visit(rows) for each slab of queries, and once if there are none. rows(x, dim) gives the
  /// slab's part of x.
  void for_each_slab(const auto& visit) const {
    const std::int64_t step =
        ceil_div(kSlabScores, std::max<std::int64_t>(q.size(0) * k.size(1), 1));
    for (std::int64_t first = 0; first < std::max<std::int64_t>(queries.size(), 1); first += step) {
      visit([=](const Tensor& x, int dim) { return x.slice(dim, first, first + step); });
    }
  }

  /// [heads, queries of the slab, keys].
  Tensor capped_scores(const auto& rows) const {
    const Tensor scores = multiply_in_groups(rows(q, 1), k.transpose(1, 2)) * *options.scale;
    return options.softcap > 0 ? tanh(scores / options.softcap) * options.softcap : scores;
  }

  Tensor biased_and_masked(Tensor scores, const auto& rows) const {
    const Tensor ahead = keys.order() - (rows(queries.order(), 0) + first_position).unsqueeze(1);
    Tensor kept = rows(queries.is_real(), 0).unsqueeze(1) & keys.is_real();
    if (options.window_left >= 0) kept = kept & ge(ahead, -options.window_left);
    if (options.window_right >= 0) kept = kept & le(ahead, options.window_right);

    if (const Tensor& slopes = options.alibi_slopes; slopes.defined()) {
      scores = scores - slopes.select(0, b).unsqueeze(1).unsqueeze(2) * abs(ahead);
    }
    if (const Tensor& bias = options.relative_bias; bias.defined()) {
      const std::int64_t reach = bias.size(1) / 2;
      const Tensor entries = clamp(ahead, -reach, reach).flatten() + reach;
      scores = scores + index_select(bias, 1, entries).view(scores.shape());
    }
    if (options.mask.defined()) {
      const Tensor own = options.mask.select(0, b).narrow(1, 0, queries.size());
      const Tensor mask = rows(own.narrow(2, 0, keys.size()), 1);
      if (mask.dtype() == DType::boolean) {
        kept = kept & mask;
      } else {
        scores = scores + mask;
      }
    }
    return where(kept, scores, -kInfinity);
  }

  const AttentionOptions& options;
  std::int64_t b;
  SequenceRows queries, keys;
  /// i64 []: that of the first query.
  Tensor first_position;
  /// [heads, queries, dim], and twice [kv heads, keys, dim].
  Tensor q, k, v;
};

/// For a row's highest score, so that a fully masked row gives zeros and not NaN.
Tensor at_least_finite(const Tensor& x) { return maximum(x, std::numeric_limits<float>::lowest()); }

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
  const Tensor highest = at_least_finite(amax(all.detach(), 2, true));
  const Tensor terms = exp(all - highest);
  const Tensor total = sum(terms, 2, true);
  return {terms.narrow(2, 0, scores.size(2)) / where(eq(total, 0), 1, total), highest + log(total)};
}

}  // namespace

AttentionResult composed::attend(const AttentionArgs& args, Lengths lengths) {
  const Device device = args.q.device();
  const DType wide = args.q.dtype() == DType::f64 ? DType::f64 : DType::f32;
  const std::int64_t rows = args.q.size(0) * args.q.size(1);
  const std::int64_t heads = args.q.size(2);
  const bool is_packed = args.options.query_offsets.defined();

  // [padded queries, heads, ...] after one row for the packed queries that no sequence owns.
  Tensors outs = {zeros({1, heads, args.v.size(3)}, wide, device)};
  Tensors log_totals = {full({1, heads, 1}, -kInfinity, wide, device)};
  // Where each of them belongs, or `rows` for nowhere.
  Tensors places = {full({1}, rows, DType::i64, device)};
  for (std::int64_t b = 0; b < args.batch; ++b) {
    const AttendingSequence sequence(args, b, lengths);
    sequence.for_each_slab([&](const auto& slab) {
      const SoftmaxParts parts = softmax_with_sinks(
          sequence.biased_and_masked(sequence.capped_scores(slab), slab), args.options.sinks);
      outs.push_back(multiply_in_groups(parts.weights, sequence.v).transpose(0, 1));
      log_totals.push_back(parts.log_totals.transpose(0, 1));
    });
    places.push_back(where(sequence.queries.is_real(), sequence.queries.places(), rows));
  }

  Tensor sources;
  if (is_packed) {
    const Tensor targets = cat(places);
    sources = scatter(zeros({rows + 1}, DType::i64, device), 0, targets,
                      arange(targets.numel(), DType::i64, device))
                  .narrow(0, 0, rows);
  }
  const auto assembled = [&](const Tensors& parts) {
    const Tensor own =
        is_packed ? index_select(cat(parts), 0, sources) : cat(parts).narrow(0, 1, rows);
    return own.view({args.q.size(0), args.q.size(1), heads, own.size(2)});
  };
  return {assembled(outs), assembled(log_totals).squeeze(3).transpose(1, 2)};
}

void composed::attend_backward(const AttentionBackwardArgs& args) {
  const AttentionArgs& forward = args.forward;
  const AttentionOptions& options = forward.options;
  const std::int64_t kv_heads = forward.k.size(2);
  const auto zeros_like = [](const Tensor& x) { return zeros(x.shape(), DType::f32, x.device()); };
  const Tensor grad_q = zeros_like(forward.q);
  const Tensor grad_k = zeros_like(forward.k);
  const Tensor grad_v = zeros_like(forward.v);
  for (std::int64_t b = 0; b < forward.batch; ++b) {
    const AttendingSequence sequence(forward, b, Lengths::on_device);
    const SequenceRows& queries = sequence.queries;
    const Tensor grad_out = queries.read(args.grad_out);
    const Tensor mean_grad = sum(grad_out * queries.read(forward.out), 2, true);
    const Tensor log_totals =
        at_least_finite(queries.read(forward.log_sum_exp.transpose(1, 2).unsqueeze(3)));
    Tensors of_queries;
    sequence.for_each_slab([&](const auto& slab) {
      const Tensor capped = sequence.capped_scores(slab);
      const Tensor weights = exp(sequence.biased_and_masked(capped, slab) - slab(log_totals, 1));
      const Tensor grad_weights = multiply_in_groups(slab(grad_out, 1), sequence.v.transpose(1, 2));
      Tensor grad_products = weights * (grad_weights - slab(mean_grad, 1)) * *options.scale;
      if (options.softcap > 0) grad_products.mul_(1 - pow(capped / options.softcap, 2));
      of_queries.push_back(multiply_in_groups(grad_products, sequence.k));
      sequence.keys.add_to(grad_k, sum_in_groups(grad_products, slab(sequence.q, 1), kv_heads));
      sequence.keys.add_to(grad_v, sum_in_groups(weights, slab(grad_out, 1), kv_heads));
    });
    queries.add_to(grad_q, cat(of_queries, 1));
  }
  args.grad_q.copy_(grad_q);
  args.grad_k.copy_(grad_k);
  args.grad_v.copy_(grad_v);
}

}  // namespace wick
