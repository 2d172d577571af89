#include "ops/attention_reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <type_traits>

#include "ops/reference.h"

namespace wick::test::reference {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

struct Results {
  std::vector<double> out;
  std::vector<double> log_sum_exp;
};

/// Which row of scores this is.
struct Row {
  std::int64_t sequence;
  std::int64_t head;
  std::int64_t query;
  std::int64_t position;
};

double mask_at(const Array& mask, const Row& row, std::int64_t key) {
  const Shape index = {row.sequence, row.head, row.query, key};
  std::int64_t at = 0;
  for (int d = 0; d < 4; ++d) at = at * mask.shape[d] + (mask.shape[d] == 1 ? 0 : index[d]);
  if (mask.dtype != DType::boolean) return mask.values[at];
  return mask.values[at] != 0 ? 0 : kMasked;
}

/// y += factor × x.
template <typename Real>
void add_scaled(std::span<Real> y, Real factor, const Real* x) {
  for (std::size_t i = 0; i < y.size(); ++i) y[i] += factor * x[i];
}

/// With double, this is the exact result. With float, it is plain attention: it accumulates in
/// f32, and rounds the scores, the probabilities and the output to the inputs' dtype.
template <typename Real>
class Evaluator {
 public:
  explicit Evaluator(const Attention& problem) : problem_(&problem) {}

  Results run() {
    for (std::int64_t b = 0; b < std::ssize(problem_->sequences); ++b) {
      load(problem_->sequences[b]);
      const Shape& q = sequence_->q.shape;
      for (std::int64_t query = 0; query < q[0]; ++query) {
        for (std::int64_t head = 0; head < q[1]; ++head) {
          attend_row({b, head, query, query + sequence_->k.shape[0] - q[0]});
        }
      }
    }
    return std::move(results_);
  }

 private:
  Real stored(Real value) const {
    if constexpr (std::is_same_v<Real, double>) return value;
    return static_cast<Real>(round_to(sequence_->q.dtype, value));
  }

  void load(const Attention::Sequence& sequence) {
    sequence_ = &sequence;
    values_.assign(sequence.v.values.begin(), sequence.v.values.end());
    const Shape& k = sequence.k.shape;
    keys_.clear();
    for_each_offset({k[1] * k[2], k[0]}, {1, k[1] * k[2]}, [&](std::int64_t at) {
      keys_.push_back(static_cast<Real>(sequence.k.values[at]));
    });
  }

  Real score(Real product, const Row& row, std::int64_t key) const {
    const Attention& p = *problem_;
    Real s = product * static_cast<Real>(p.scale);
    if (const auto cap = static_cast<Real>(p.softcap); cap > 0) s = cap * std::tanh(s / cap);
    if (p.alibi_slopes) {
      const double slope =
          p.alibi_slopes->values[row.sequence * p.alibi_slopes->shape[1] + row.head];
      s -= static_cast<Real>(slope) * static_cast<Real>(std::abs(row.position - key));
    }
    if (p.mask) s += static_cast<Real>(mask_at(*p.mask, row, key));
    return stored(s);
  }

  /// Turns scores into probabilities, and returns the log of their denominator.
  Real softmax(std::vector<Real>& scores, const Row& row) const {
    const auto sink =
        static_cast<Real>(problem_->sinks ? problem_->sinks->values[row.head] : kMasked);
    Real highest = std::max(sink, std::numeric_limits<Real>::lowest());
    for (const Real s : scores) highest = std::max(highest, s);
    Real total = std::exp(sink - highest);
    for (Real& s : scores) {
      s = std::exp(s - highest);
      total += s;
    }
    for (Real& s : scores) s = total > 0 ? stored(s / total) : 0;
    return highest + std::log(total);
  }

  void attend_row(const Row& row) {
    const auto& [q, k, v] = *sequence_;
    const std::int64_t keys = k.shape[0];
    const std::int64_t dim = k.shape[2];
    const std::int64_t kv_head = row.head / (q.shape[1] / k.shape[1]);
    const std::int64_t first =
        problem_->window_left < 0 ? 0
                                  : std::max<std::int64_t>(row.position - problem_->window_left, 0);
    const std::int64_t end = problem_->window_right < 0
                                 ? keys
                                 : std::min(row.position + problem_->window_right + 1, keys);

    std::vector<Real> scores(std::max<std::int64_t>(end - first, 0));
    for (std::int64_t i = 0; i < dim && first < end; ++i) {
      const double element = q.values[(row.query * q.shape[1] + row.head) * dim + i];
      add_scaled<Real>(scores, static_cast<Real>(element),
                       &keys_[(kv_head * dim + i) * keys + first]);
    }
    for (std::int64_t key = first; key < end; ++key)
      scores[key - first] = score(scores[key - first], row, key);
    results_.log_sum_exp.push_back(softmax(scores, row));
    std::vector<Real> out(v.shape[2]);
    for (std::int64_t key = first; key < end; ++key) {
      add_scaled<Real>(out, scores[key - first],
                       &values_[(key * v.shape[1] + kv_head) * v.shape[2]]);
    }
    for (const Real value : out) results_.out.push_back(stored(value));
  }

  const Attention* problem_;
  const Attention::Sequence* sequence_ = nullptr;
  /// [kv heads, dim, keys].
  std::vector<Real> keys_;
  std::vector<Real> values_;
  Results results_;
};

struct Spread {
  double largest_value = 0;
  double largest_error = 0;
};

Spread spread_of(const std::vector<double>& exact, const std::vector<double>& plain) {
  Spread spread;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    if (std::isinf(exact[i])) continue;
    spread.largest_value = std::max(spread.largest_value, std::abs(exact[i]));
    spread.largest_error = std::max(spread.largest_error, std::abs(plain[i] - exact[i]));
  }
  return spread;
}

}  // namespace

Attended attend(const Attention& problem) {
  const Results exact = Evaluator<double>(problem).run();
  const Results plain = Evaluator<float>(problem).run();
  const auto& [q, k, v] = problem.sequences.front();
  const std::int64_t total = std::ssize(exact.log_sum_exp) / q.shape[1];
  Attended result{.out = {.shape = {total, q.shape[1], v.shape[2]},
                          .dtype = q.dtype,
                          .includes_rounding = true},
                  .log_sum_exp = {.shape = {total, q.shape[1]}}};

  const Spread out = spread_of(exact.out, plain.out);
  const double bound = 2 * out.largest_error + 2 * ulp(q.dtype, out.largest_value);
  for (auto row = exact.out.begin(); row != exact.out.end(); row += v.shape[2]) {
    const std::span values(row, v.shape[2]);
    const bool masked = std::ranges::count(values, 0.0) == v.shape[2];
    for (const double value : values) result.out.elements.push_back({value, masked ? 0 : bound});
  }
  // With few rows, plain attention can be right by luck, so f32's own error is always allowed.
  const Spread totals = spread_of(exact.log_sum_exp, plain.log_sum_exp);
  const double slack = accumulation_error(k.shape[2]) * (1 + totals.largest_value);
  for (const double value : exact.log_sum_exp) {
    result.log_sum_exp.elements.push_back({value, 2 * totals.largest_error + slack});
  }
  return result;
}

}  // namespace wick::test::reference
