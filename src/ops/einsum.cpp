#include <algorithm>
#include <map>
#include <string>

#include "core/fail.h"
#include "ops/arguments.h"
#include "wick/ops.h"

namespace wick {
namespace {

/// A tensor, with a label for each dimension. Those under an ellipsis are digits, which count from
/// its end, as broadcasting does.
struct Term {
  bool has(char label) const { return labels.find(label) != std::string::npos; }
  int dim_of(char label) const { return static_cast<int>(labels.find(label)); }

  /// With its dimensions in that order.
  Tensor ordered(std::string_view order) const {
    Shape dims;
    for (const char label : order) dims.push_back(dim_of(label));
    return tensor.permute(dims);
  }

  void sum_out(char label) {
    tensor = sum(tensor, dim_of(label));
    std::erase(labels, label);
  }

  Tensor tensor;
  std::string labels;
};

class Equation {
 public:
  Equation(std::string_view text, const Tensors& operands) : text_(text) {
    std::string rest(text);
    std::erase(rest, ' ');
    const std::size_t arrow = rest.find("->");
    const std::string inputs = rest.substr(0, arrow) + ",";
    if (std::ranges::count(inputs, ',') != std::ssize(operands)) {
      reject(fmt::format("does not name {} operands", operands.size()));
    }
    for (std::size_t start = 0; const Tensor& operand : operands) {
      const std::size_t end = inputs.find(',', start);
      add_term(operand, inputs.substr(start, end - start));
      start = end + 1;
    }
    arrow == std::string::npos ? infer_result() : read_result(rest.substr(arrow + 2));
  }

  std::vector<Term> terms;
  std::string result;

 private:
  [[noreturn]] void reject(std::string_view fault) const {
    fail("einsum: {} {}", quote(text_), fault);
  }

  /// `labels` with a digit for each of the `hidden` dimensions in place of the ellipsis.
  std::string spelt_out(std::string labels, int hidden) const {
    const std::size_t dots = labels.find("...");
    if (dots != std::string::npos) labels.erase(dots, 3);
    const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    if (!std::ranges::all_of(labels, is_letter))
      reject("may hold only letters, and one ... a term");
    for (int i = 0; dots != std::string::npos && i < hidden; ++i) {
      labels.insert(dots, 1, static_cast<char>('0' + i));
    }
    return labels;
  }

  void add_term(const Tensor& operand, const std::string& given) {
    const int hidden =
        operand.dim() + 3 - static_cast<int>(std::min<std::size_t>(given.size(), 99));
    Term term{operand, spelt_out(given, hidden)};
    if (std::ssize(term.labels) != operand.dim()) {
      reject(fmt::format("has the term {} for an operand of {}", quote(given), operand.shape()));
    }
    if (given.find('.') != std::string::npos) hidden_ = std::max(hidden_, hidden);
    for (int d = 0; d < operand.dim(); ++d) note_size(term.labels[d], operand.size(d));
    take_diagonals(term);
    terms.push_back(std::move(term));
  }

  void note_size(char label, std::int64_t size) {
    Use& use = uses_[label];
    if (size != 1 && use.size != 1 && size != use.size) {
      reject(fmt::format("gives one dimension the sizes {} and {}", use.size, size));
    }
    use = {use.count + 1, size == 1 ? use.size : size};
  }

  void take_diagonals(Term& term) const {
    for (const char label : std::string(term.labels)) {
      const int first = term.dim_of(label);
      const auto last = static_cast<int>(term.labels.rfind(label));
      if (first == last) continue;
      if (term.tensor.size(first) != term.tensor.size(last)) {
        reject(fmt::format("repeats {} over dimensions of two sizes", label));
      }
      term.tensor = term.tensor.diagonal(0, first, last);
      term.labels.erase(last, 1).erase(first, 1).push_back(label);
    }
  }

  void infer_result() {
    result = spelt_out("...", hidden_);
    for (const auto& [label, use] : uses_) {
      if (label >= 'A' && use.count == 1) result += label;
    }
  }

  void read_result(const std::string& given) {
    result = spelt_out(given, hidden_);
    for (const char label : result) {
      if (uses_.contains(label) && std::ranges::count(result, label) == 1) continue;
      reject(fmt::format("has {} in its result twice, or in no operand", label));
    }
  }

  struct Use {
    int count = 0;
    std::int64_t size = 1;
  };

  std::string_view text_;
  std::map<char, Use> uses_;
  int hidden_ = 0;
};

/// Sums the product of two terms over the labels that are not `needed`, as one batch of products.
Term contract(Term a, Term b, std::string_view needed) {
  const auto is_needed = [&](char label) { return needed.find(label) != std::string_view::npos; };
  for (const auto& [own, other] : {std::pair(&a, &b), {&b, &a}}) {
    for (const char label : std::string(own->labels)) {
      const bool is_alone = !other->has(label) || other->tensor.size(other->dim_of(label)) == 1;
      if (is_alone && !is_needed(label)) own->sum_out(label);
    }
  }
  for (Term* term : {&a, &b}) {
    for (const char label : std::string(term->labels)) {
      if (!is_needed(label) && !(a.has(label) && b.has(label))) term->sum_out(label);
    }
  }

  std::string batch, rows, columns, inner;
  for (const char label : a.labels)
    (!b.has(label) ? rows : is_needed(label) ? batch : inner) += label;
  for (const char label : b.labels) {
    if (!a.has(label)) columns += label;
  }
  const auto sizes = [](const Term& term, std::string_view labels, Shape shape = {}) {
    for (const char label : labels) shape.push_back(term.tensor.size(term.dim_of(label)));
    return shape;
  };
  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    Shape shape = sizes(term, batch);
    shape.push_back(sizes(term, down).numel());
    shape.push_back(sizes(term, across).numel());
    return term.ordered(batch + down + across).reshape(shape);
  };
  const Tensor left = matrices(a, rows, inner);
  const Tensor right = matrices(b, inner, columns);
  const Tensor product = inner.empty() ? left * right : matmul(left, right);
  const Shape outer(std::span(product.shape().begin(), batch.size()));
  return {product.reshape(sizes(b, columns, sizes(a, rows, outer))), batch + rows + columns};
}

}  // namespace

Tensor einsum(std::string_view equation, const Tensors& operands) {
  Arguments check("einsum");
  for (const Tensor& operand : operands)
    check("each operand", operand).real().dtype(operands[0].dtype());
  const Equation parsed(equation, operands);
  Term total = parsed.terms[0];
  for (std::size_t i = 1; i < parsed.terms.size(); ++i) {
    std::string needed = parsed.result;
    for (std::size_t later = i + 1; later < parsed.terms.size(); ++later) {
      needed += parsed.terms[later].labels;
    }
    total = contract(total, parsed.terms[i], needed);
  }
  for (const char label : std::string(total.labels)) {
    if (parsed.result.find(label) == std::string::npos) total.sum_out(label);
  }
  return total.ordered(parsed.result);
}

}  // namespace wick
