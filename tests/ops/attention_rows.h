#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <type_traits>
#include <vector>

#include "ops/attention_reference.h"

// The softmax of each query and head, which attention's references build on.
namespace wick::test::reference {

/// y += factor × x.
template <typename Real>
void add_scaled(std::span<Real> y, Real factor, std::span<const Real> x) {
  for (std::size_t i = 0; i < y.size(); ++i) y[i] += factor * x[i];
}

/// With double, this is exact. With float, it is plain attention: it accumulates in f32, and rounds
/// the scores and the weights to the result's dtype.
template <typename Real>
class AttentionRows {
 public:
  struct Row {
    std::int64_t sequence, query, head, kv_head;
    /// The first key within the windows. The vectors have an element for each key from it on.
    std::int64_t first_key;
    std::vector<Real> weights;
    /// The softcap's derivative.
    std::vector<Real> cap_slopes;
    Real log_sum_exp;
  };

  explicit AttentionRows(const Attention& problem)
      : problem_(&problem), dtype_(result_dtype(problem)) {}

  /// Calls visit(row) in the order of the result.
  template <typename Visit>
  void for_each(const Visit& visit) {
    for (std::int64_t b = 0; b < std::ssize(problem_->sequences); ++b) {
      load(b);
      const Shape& q = sequence_->q.shape;
      for (std::int64_t query = 0; query < q[0]; ++query) {
        for (std::int64_t head = 0; head < q[1]; ++head) visit(compute(b, query, head));
      }
    }
  }

  Real stored(Real value) const {
    if constexpr (std::is_same_v<Real, double>) return value;
    return static_cast<Real>(round_to(dtype_, value));
  }

  // Descaled. `j` counts from the row's first key.

  std::span<const Real> query(const Row& row) const {
    return row_of(queries_, sequence_->q.shape, row.query, row.head);
  }
  std::span<const Real> key(const Row& row, std::size_t j) const {
    return row_of(keys_, sequence_->k.shape, row.first_key + j, row.kv_head);
  }
  std::span<const Real> value(const Row& row, std::size_t j) const {
    return row_of(values_, sequence_->v.shape, row.first_key + j, row.kv_head);
  }

 private:
  static constexpr double kMasked = -std::numeric_limits<double>::infinity();

  static std::span<const Real> row_of(const std::vector<Real>& x, const Shape& shape,
                                      std::int64_t token, std::int64_t head) {
    return std::span(x).subspan((token * shape[1] + head) * shape[2], shape[2]);
  }

  static std::vector<Real> descaled(const Array& x, const std::optional<Array>& descale,
                                    std::int64_t b) {
    std::vector<Real> values(x.values.begin(), x.values.end());
    if (!descale) return values;
    const std::int64_t kv_heads = descale->shape[1];
    const std::int64_t run = x.shape[1] / kv_heads * x.shape[2];
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] *= static_cast<Real>(descale->values[b * kv_heads + i / run % kv_heads]);
    }
    return values;
  }

  void load(std::int64_t b) {
    sequence_ = &problem_->sequences[b];
    queries_ = descaled(sequence_->q, problem_->q_descale, b);
    keys_ = descaled(sequence_->k, problem_->k_descale, b);
    values_ = descaled(sequence_->v, problem_->v_descale, b);
    const Shape& k = sequence_->k.shape;
    key_columns_.clear();
    for_each_offset({k[1] * k[2], k[0]}, {1, k[1] * k[2]},
                    [&](std::int64_t at) { key_columns_.push_back(keys_[at]); });
  }

  Row compute(std::int64_t b, std::int64_t token, std::int64_t head) const {
    const Attention& p = *problem_;
    const Shape& q = sequence_->q.shape;
    const Shape& k = sequence_->k.shape;
    const std::int64_t position = token + k[0] - q[0];
    const std::int64_t first =
        p.window_left < 0 ? 0 : std::max<std::int64_t>(position - p.window_left, 0);
    const std::int64_t end =
        p.window_right < 0 ? k[0] : std::min(position + p.window_right + 1, k[0]);
    const std::int64_t count = std::max<std::int64_t>(end - first, 0);
    Row row{b,
            token,
            head,
            head / (q[1] / k[1]),
            first,
            std::vector<Real>(count),
            std::vector<Real>(count, 1)};

    const std::span<const Real> own = query(row);
    for (std::int64_t i = 0; i < k[2] && count > 0; ++i) {
      const auto column = std::span(key_columns_).subspan((row.kv_head * k[2] + i) * k[0] + first);
      add_scaled<Real>(row.weights, own[i], column);
    }
    for (std::int64_t j = 0; j < count; ++j) {
      Real score = row.weights[j] * static_cast<Real>(p.scale);
      if (const auto cap = static_cast<Real>(p.softcap); cap > 0) {
        const Real bent = std::tanh(score / cap);
        score = cap * bent;
        row.cap_slopes[j] = 1 - bent * bent;
      }
      if (p.alibi_slopes) {
        const double slope = p.alibi_slopes->values[b * q[1] + head];
        score -= static_cast<Real>(slope) * static_cast<Real>(std::abs(position - first - j));
      }
      if (p.relative_bias) {
        const std::int64_t reach = p.relative_bias->shape[1] / 2;
        const std::int64_t entry = reach + std::clamp(first + j - position, -reach, reach);
        score += static_cast<Real>(p.relative_bias->values[head * (2 * reach + 1) + entry]);
      }
      if (p.mask) score += static_cast<Real>(mask_at(*p.mask, {b, head, token, first + j}));
      row.weights[j] = stored(score);
    }
    softmax(row);
    return row;
  }

  static double mask_at(const Array& mask, const Shape& index) {
    std::int64_t at = 0;
    for (int d = 0; d < 4; ++d) at = at * mask.shape[d] + (mask.shape[d] == 1 ? 0 : index[d]);
    if (mask.dtype != DType::boolean) return mask.values[at];
    return mask.values[at] != 0 ? 0 : kMasked;
  }

  /// Turns the scores in `row.weights` into weights.
  void softmax(Row& row) const {
    const auto sink =
        static_cast<Real>(problem_->sinks ? problem_->sinks->values[row.head] : kMasked);
    Real highest = std::max(sink, std::numeric_limits<Real>::lowest());
    for (const Real s : row.weights) highest = std::max(highest, s);
    Real total = std::exp(sink - highest);
    for (Real& s : row.weights) {
      s = std::exp(s - highest);
      total += s;
    }
    for (Real& s : row.weights) s = total > 0 ? stored(s / total) : 0;
    row.log_sum_exp = highest + std::log(total);
  }

  const Attention* problem_;
  DType dtype_;
  const Attention::Sequence* sequence_ = nullptr;
  std::vector<Real> queries_, keys_, values_;
  /// [kv heads, dim, keys].
  std::vector<Real> key_columns_;
};

struct Spread {
  double largest_value = 0;
  double largest_error = 0;
};

inline Spread spread_of(const std::vector<double>& exact, const std::vector<double>& plain) {
  Spread spread;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    if (std::isinf(exact[i])) continue;
    spread.largest_value = std::max(spread.largest_value, std::abs(exact[i]));
    spread.largest_error = std::max(spread.largest_error, std::abs(plain[i] - exact[i]));
  }
  return spread;
}

}  // namespace wick::test::reference
