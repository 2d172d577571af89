#include <array>
#include <numeric>

#include "ops/attention_rows.h"
#include "ops/reference.h"

namespace wick::test::reference {
namespace {

/// The gradient of q, k or v, for all sequences one after another.
template <typename Real>
struct Gradient {
  Gradient(const Attention& problem, Array Attention::Sequence::* member)
      : shape((problem.sequences.front().*member).shape) {
    shape[0] = 0;
    for (const Attention::Sequence& sequence : problem.sequences) {
      first_tokens.push_back(shape[0]);
      shape[0] += (sequence.*member).shape[0];
    }
    values.resize(shape.numel());
    reached.resize(shape[0] * shape[1]);
  }

  void add(std::int64_t sequence, std::int64_t token, std::int64_t head, Real factor,
           std::span<const Real> x) {
    const std::int64_t row = (first_tokens[sequence] + token) * shape[1] + head;
    reached[row] = true;
    add_scaled(std::span(values).subspan(row * shape[2], shape[2]), factor, x);
  }

  Shape shape;
  std::vector<std::int64_t> first_tokens;
  std::vector<Real> values;
  /// Whether a row has a part in any weight above 0.
  std::vector<bool> reached;
};

/// With float, this is what automatic differentiation makes of plain attention: the gradients of
/// the weights, the scores and the inputs are rounded to the inputs' dtype.
template <typename Real>
std::array<Gradient<Real>, 3> gradients_of(const Attention& problem) {
  using Sequence = Attention::Sequence;
  std::array<Gradient<Real>, 3> all = {
      {{problem, &Sequence::q}, {problem, &Sequence::k}, {problem, &Sequence::v}}};
  AttentionRows<Real> rows(problem);
  rows.for_each([&](const auto& row) {
    auto& [q, k, v] = all;
    const Array& given = problem.sequences[row.sequence].grad_out;
    const auto first =
        given.values.begin() + (row.query * given.shape[1] + row.head) * given.shape[2];
    const std::vector<Real> grad_out(first, first + given.shape[2]);
    std::vector<Real> grad_weights;
    Real mean = 0;
    for (std::size_t j = 0; j < row.weights.size(); ++j) {
      const auto value = rows.value(row, j);
      grad_weights.push_back(
          rows.stored(std::inner_product(value.begin(), value.end(), grad_out.begin(), Real{0})));
      mean += row.weights[j] * grad_weights[j];
    }
    for (std::size_t j = 0; j < row.weights.size(); ++j) {
      if (row.weights[j] == 0) continue;
      const Real grad_product = rows.stored(row.weights[j] * (grad_weights[j] - mean)) *
                                row.cap_slopes[j] * static_cast<Real>(problem.scale);
      const std::int64_t key = row.first_key + static_cast<std::int64_t>(j);
      q.add(row.sequence, row.query, row.head, grad_product, rows.key(row, j));
      k.add(row.sequence, key, row.kv_head, grad_product, rows.query(row));
      v.add(row.sequence, key, row.kv_head, row.weights[j], grad_out);
    }
  });
  for (Gradient<Real>& gradient : all) {
    for (Real& value : gradient.values) value = rows.stored(value);
  }
  return all;
}

/// The share of a gradient that f32's own error can move. With one key, plain attention's weight is
/// exactly 1 and its score's gradient exactly 0. A pass that keeps no weights gets each from the
/// difference of two dot products, which it has added up in different orders.
double recomputation_error(const Attention& problem) {
  double largest_total = 0;
  AttentionRows<float>(problem).for_each([&](const auto& row) {
    if (std::isinf(row.log_sum_exp)) return;
    largest_total = std::max<double>(largest_total, std::abs(row.log_sum_exp));
  });
  return accumulation_error(problem.sequences.front().q.shape[2]) * (1 + largest_total);
}

}  // namespace

std::array<Expected, 3> differentiate(const Attention& problem) {
  const auto exact = gradients_of<double>(problem);
  const auto plain = gradients_of<float>(problem);
  std::array<Spread, 3> spreads;
  double largest = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    spreads[i] = spread_of(exact[i].values, {plain[i].values.begin(), plain[i].values.end()});
    largest = std::max(largest, spreads[i].largest_value);
  }
  const DType dtype = result_dtype(problem);
  const double slack = dtype == DType::f32 ? recomputation_error(problem) * largest : 0;
  std::array<Expected, 3> expected;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    const double bound = 2 * spreads[i].largest_error + 2 * ulp(dtype, largest) + slack;
    expected[i] = {.shape = exact[i].shape, .dtype = dtype, .includes_rounding = true};
    for (std::int64_t at = 0; at < std::ssize(exact[i].values); ++at) {
      const bool reached = exact[i].reached[at / exact[i].shape[2]];
      expected[i].elements.push_back({exact[i].values[at], reached ? bound : 0});
    }
  }
  return expected;
}

}  // namespace wick::test::reference
