#pragma once

#include <optional>
#include <string>

#include "tasks/generate/named_adapters.h"

namespace wick::server {

/// What a request's `model` may be: the model's own name, or an adapter's.
class ModelNames {
 public:
  /// Throws if an adapter has the model's name.
  explicit ModelNames(std::string model = {}, AdapterNames adapters = {});

  const AdapterNames& adapters() const { return adapters_; }
  /// The adapter with that name, or nothing for the model. Throws a 404 for any other name.
  std::optional<int> find(const std::string& name) const;
  const std::string& name_of(std::optional<int> adapter) const {
    return adapter ? adapters_[*adapter] : model_;
  }

 private:
  std::string model_;
  AdapterNames adapters_;
};

}  // namespace wick::server
