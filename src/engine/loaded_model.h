#pragma once

#include <functional>
#include <memory>
#include <span>

#include "nn/weights.h"
#include "wick/model.h"

namespace wick {

using ModelBuilder = std::function<std::unique_ptr<Model>(const Weights&)>;

/// A model, with what its layers declared, whose results are checked. If its weights name ranks, it
/// is this rank's shard, and all of them make the same calls with the same arguments.
class LoadedModel {
 public:
  /// Throws if the model leaves a stored tensor out.
  LoadedModel(const ModelBuilder& build, const Weights& weights);

  Tensor forward(const Batch& batch) const;
  /// In f32. `adapters` are as in a Batch, for those rows.
  Tensor logits(const Tensor& hidden, const Tensor& adapters = {}) const;
  Tensor encode(std::span<const Media> media, const Batch& batch) const;

  /// Throws if a file that its weights lie in has changed, as those two do.
  void check_files() const { files_.check(); }

  const Model& model() const { return *model_; }
  const Ledger& ledger() const { return *ledger_; }
  Device device() const { return device_; }
  const SharedRanks& ranks() const { return ranks_; }

 private:
  std::shared_ptr<const Model> model_;
  std::shared_ptr<const Ledger> ledger_;
  Device device_;
  SharedRanks ranks_;
  FileWatch files_;
};

}  // namespace wick
