#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/tune/peft.h"
#include "wick/generator.h"

namespace wick {

/// The names that requests choose adapters by. A name's place is its adapter's in the engine.
using AdapterNames = std::vector<std::string>;

/// Nothing if there is no such name.
std::optional<int> find_adapter(const AdapterNames& names, std::string_view name);

/// What `GeneratorOptions::adapters` names.
class NamedAdapters {
 public:
  /// Fetches them, and throws for all that can be told without the base.
  NamedAdapters(std::span<const NamedAdapter> adapters, const HubOptions& hub);

  const AdapterNames& names() const { return names_; }
  /// Throws if one is for another model than this.
  Weights added_to(const Weights& weights, const ModelConfig& config) const;
  const std::vector<PeftFiles>& files() const { return files_; }

 private:
  AdapterNames names_;
  std::vector<PeftFiles> files_;
};

}  // namespace wick
