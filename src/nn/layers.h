#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "nn/weights.h"
#include "ops/fused.h"

namespace wick {

/// One projection, or several of the same input that run as one. A rank with a share of the outputs
/// gives just those. Ranks with shares of the inputs take just those, and sum their results.
class Linear {
 public:
  /// From the input, after any norm, to what is added to one part's output.
  using Term = std::function<Tensor(const Tensor&)>;

  /// Loads `weight`, and `bias` if asked, from under each part's name.
  Linear(const Weights& weights, const std::vector<Weights::Part>& parts, Share inputs,
         bool bias = false);
  /// Over a matrix that is loaded already, such as a tied embedding table.
  Linear(std::string name, Tensor weight);

  /// The parts' outputs side by side, unless `options` gates one by the other.
  Tensor forward(const Tensor& x, LinearOptions options = {}) const;

  /// The parts, in order.
  const std::vector<std::string>& names() const { return names_; }
  const std::vector<Tensor>& weights() const { return weights_; }

  /// With a term, the stages no longer run as one.
  void set_term(std::size_t part, Term term);

 private:
  Tensor forward_with_terms(const Tensor& x, const LinearOptions& options) const;
  Tensor forward_in_shares(const Tensor& x, LinearOptions options) const;

  std::vector<std::string> names_;
  std::vector<Tensor> weights_;
  Tensor bias_;
  /// None, or one for each part.
  std::vector<Term> terms_;
  /// Set if the inputs are shared out. The columns are wider where their edges fall within blocks.
  SharedRanks ranks_;
  Share inputs_, columns_;
};

/// Takes a Linear, and what the whole names of its parts start with.
using LinearVisitor = std::function<void(const std::string& prefix, Linear&)>;

/// A table of which each rank may hold some rows.
class Embedding {
 public:
  Embedding(const Weights& weights, Share rows, std::int64_t width);

  Tensor forward(const Tensor& ids) const;
  const Tensor& table() const { return table_; }

 private:
  Tensor table_;
  DType dtype_;
  Share rows_;
  SharedRanks ranks_;
};

/// From each rank's [rows, its share of the columns] to all of them.
Tensor gather_columns(Ranks& ranks, const Tensor& x, std::int64_t columns);

Norm load_rms_norm(const Weights& weights, std::int64_t width, float eps);
Norm load_layer_norm(const Weights& weights, std::int64_t width, float eps);

}  // namespace wick
