#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "nn/lora.h"
#include "nn/weights.h"
#include "wick/fast.h"

// LoRA adapters beside a model's weights. They travel with its Weights, and each Linear takes its
// own factors from them as it loads.
namespace wick {

struct AdapterSet {
  static constexpr std::int64_t kMaxAdapters = 1024;

  /// What tells it from another set, so that ranks can compare theirs.
  std::string traits() const;

  std::vector<LoraWeights> adapters;
  /// Whether there is just one, which every token takes. Otherwise `Batch::adapters` chooses.
  bool is_always_on = false;
};

/// With adapters that requests choose by their index.
Weights with_adapters(const Weights& weights, std::vector<LoraWeights> adapters);
/// With one that is always on.
Weights with_adapter(const Weights& weights, LoraWeights adapter);

/// Adapters on every projection, for timing and for compiling.
struct RandomAdapters {
  std::int64_t count = 0;
  std::int64_t rank = 16;
};

Weights with_random_adapters(const Weights& weights,
                             const std::function<void(const Weights&)>& build,
                             RandomAdapters wanted);

/// This rank's share of the adapters' factors for each part of a Linear, counted in the ledger.
/// There are none if no adapter changes any part. The parts' weights have these `columns`.
std::vector<fast::LoraStack> load_loras(const Weights& weights,
                                        std::span<const std::shared_ptr<const Projection>> parts,
                                        Share columns);

}  // namespace wick
