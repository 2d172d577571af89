#include "ops/attention_reference.h"

#include "ops/attention_rows.h"
#include "ops/reference.h"

namespace wick::test::reference {
namespace {

/// e4m3 moves a weight by up to this share of itself, or, where it is subnormal although the
/// highest weight is scaled to 256, by this share of the highest.
constexpr double kFp8Rounding = 0x1p-4;
constexpr double kFp8Underflow = 0x1p-18;
/// Tensor cores add this many FP8 products at a time, and cut each to this share of the largest.
constexpr double kFp8Depth = 32;
constexpr double kFp8Accumulation = 0x1p-13;

struct Results {
  std::vector<double> out;
  std::vector<double> log_sum_exp;
};

template <typename Real>
Results evaluate(const Attention& problem) {
  Results results;
  AttentionRows<Real> rows(problem);
  rows.for_each([&](const auto& row) {
    std::vector<Real> out(problem.sequences.front().v.shape[2]);
    for (std::size_t j = 0; j < row.weights.size(); ++j) {
      add_scaled<Real>(out, row.weights[j], rows.value(row, j));
    }
    for (const Real value : out) results.out.push_back(rows.stored(value));
    results.log_sum_exp.push_back(row.log_sum_exp);
  });
  return results;
}

/// With no elements yet.
Attended shaped_for(const Attention& problem) {
  const Attention::Sequence& first = problem.sequences.front();
  std::int64_t total = 0;
  for (const Attention::Sequence& sequence : problem.sequences) total += sequence.q.shape[0];
  return {.out = {.shape = {total, first.q.shape[1], first.v.shape[2]},
                  .dtype = result_dtype(problem),
                  .includes_rounding = true},
          .log_sum_exp = {.shape = {total, first.q.shape[1]}}};
}

/// A sum of terms with independent signs.
struct RandomSum {
  void add(double term) {
    total += term;
    sizes += std::abs(term);
    squares += term * term;
  }

  /// If each term is anywhere within its size, the second is seven deviations. Without it, the
  /// bound for thousands of keys would be larger than the result.
  double bound() const { return std::min(sizes, 4 * std::sqrt(squares)); }

  double total = 0;
  double sizes = 0;
  double squares = 0;
};

}  // namespace

Attended attend(const Attention& problem) {
  const Results exact = evaluate<double>(problem);
  const Results plain = evaluate<float>(problem);
  const auto& [q, k, v, grad_out] = problem.sequences.front();
  Attended result = shaped_for(problem);

  const Spread out = spread_of(exact.out, plain.out);
  const double bound = 2 * out.largest_error + 2 * ulp(result.out.dtype, out.largest_value);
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

Attended attend_in_fp8(const Attention& problem) {
  Attended result = shaped_for(problem);
  AttentionRows<double> rows(problem);
  rows.for_each([&](const AttentionRows<double>::Row& row) {
    const std::span<const double> query = rows.query(row);
    const auto keys = static_cast<double>(row.weights.size());
    const double top = keys > 0 ? std::ranges::max(row.weights) : 0;
    const double per_product = kFp8Accumulation * std::sqrt(static_cast<double>(query.size()));
    std::vector<RandomSum> terms(result.out.shape[2]);
    std::vector<RandomSum> errors(terms.size());
    double log_error = 0;
    for (std::size_t j = 0; j < row.weights.size(); ++j) {
      const double weight = row.weights[j];
      if (weight == 0) continue;
      const std::span<const double> key = rows.key(row, j);
      double products = 0;
      for (std::size_t i = 0; i < key.size(); ++i) products += std::abs(query[i] * key[i]);
      const double score_error = per_product * std::abs(problem.scale) * products;
      log_error += weight * score_error;
      const double error = weight * (kFp8Rounding + score_error) + top * kFp8Underflow;
      const std::span<const double> value = rows.value(row, j);
      for (std::size_t i = 0; i < value.size(); ++i) {
        terms[i].add(weight * value[i]);
        errors[i].add(error * value[i]);
      }
    }
    const double accumulation = kFp8Accumulation * (keys / kFp8Depth + 2 * std::sqrt(keys));
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const double error = errors[i].bound() + (accumulation + log_error) * terms[i].bound();
      result.out.elements.push_back({terms[i].total, error});
    }
    const double slack = accumulation_error(std::ssize(query)) * (1 + std::abs(row.log_sum_exp));
    result.log_sum_exp.elements.push_back({row.log_sum_exp, log_error + slack});
  });
  result.out.includes_rounding = false;
  return result;
}

}  // namespace wick::test::reference
