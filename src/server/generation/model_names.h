#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tasks/generate/named_adapters.h"

namespace wick::server {

/// What a request's `model` may be: the model's own name, or an adapter's.
class ModelNames {
 public:
  /// Throws if an adapter has the model's name.
  explicit ModelNames(std::string model = {}, AdapterNames adapters = {});

  const AdapterNames& adapters() const { return adapters_; }
  /// The model's, and then the adapters'.
  std::vector<std::string> all() const;
  /// The adapter with that name, or nothing for the model. Throws a 404 for any other name.
  std::optional<int> find(const std::string& name) const;
  const std::string& name_of(std::optional<int> adapter) const {
    return adapter ? adapters_[*adapter] : model_;
  }

 private:
  std::string model_;
  AdapterNames adapters_;
};

/// Throws a 404.
[[noreturn]] void refuse_unknown_model(const std::string& name, std::span<const std::string> known);

}  // namespace wick::server
