#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "nn/weights.h"
#include "wick/fast.h"
#include "wick/nn.h"

namespace wick::nn {

/// A Norm as the fused ops take it.
struct FusedNorm {
  static fast::Norm of(const Norm& norm, const Tensor& x);
};

/// The input of several projections, with the norm that each of them still has to apply. For a few
/// tokens, that costs less than a kernel of its own.
struct SharedInput {
  SharedInput(const Tensor& input, const Norm* wanted)
      : norm(input.size(0) <= kFewTokens ? wanted : nullptr),
        x(norm != wanted ? wanted->forward(input) : input) {}

  static constexpr std::int64_t kFewTokens = 4;
  const Norm* norm;
  Tensor x;
};

struct LoadedEmbedding {
  Share rows;
  /// Of the activations, if the table has another.
  std::optional<DType> dtype;
  /// Set if the rows are shared out.
  SharedRanks ranks;
};

struct LoadedLinear {
  /// Enters a part in the ledger, for adapters to find.
  void add_projection(const Weights& owner, Share outputs);
  /// Once all parts are entered.
  void load_adapters(const Weights& from);

  // For each part. One without a bias has an undefined one.
  std::vector<std::string> names;
  Tensors weights, biases;
  std::vector<std::shared_ptr<const Projection>> projections;
  /// The biases side by side, unless they are trainable.
  Tensor bias;
  /// Set if the inputs are shared out. The columns are wider where their edges fall within blocks.
  SharedRanks ranks;
  Share inputs, columns;
  /// For each part, or empty if no adapter changes any.
  std::vector<fast::LoraStack> loras;
  /// Its index, as i32 [1], if an adapter is always on.
  Tensor standing_adapter;
};

/// While one lives, the Linears that this thread runs add to their projections. Each constructor
/// leaves in force what an outer one of the other kind has set.
class Adaptation {
 public:
  /// From the input, after any norm, to what is added to the output.
  using Term = std::function<Tensor(const Tensor&)>;
  using Terms = std::unordered_map<const Projection*, Term>;

  /// What is added now.
  struct Additions {
    const Terms* terms = nullptr;
    const Tensor* adapters = nullptr;
  };

  /// Any functions, as in training.
  explicit Adaptation(const Terms& terms);
  /// The adapters that were loaded with the weights, as `Batch::adapters` names them.
  explicit Adaptation(const Tensor& adapters);
  explicit Adaptation(Tensor&&) = delete;
  ~Adaptation();
  Adaptation(const Adaptation&) = delete;
  Adaptation& operator=(const Adaptation&) = delete;

 private:
  Additions outer_;
};

/// Registers a tensor that a layer was given: as a parameter if it is trainable, or else as a
/// buffer.
Tensor adopt(Module& module, std::string name, const Tensor& tensor);

}  // namespace wick::nn
