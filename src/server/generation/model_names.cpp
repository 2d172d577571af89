#include "server/generation/model_names.h"

#include <utility>

#include "core/fail.h"
#include "server/route.h"

namespace wick::server {

ModelNames::ModelNames(std::string model, AdapterNames adapters)
    : model_(std::move(model)), adapters_(std::move(adapters)) {
  if (find_adapter(adapters_, model_))
    fail("{} is the model's own name; give the adapter another", quote(model_));
}

std::optional<int> ModelNames::find(const std::string& name) const {
  const std::optional<int> adapter = find_adapter(adapters_, name);
  if (adapter || name == model_) return adapter;
  refuse_unknown_model(name, all());
}

std::vector<std::string> ModelNames::all() const {
  std::vector<std::string> names = {model_};
  names.insert(names.end(), adapters_.begin(), adapters_.end());
  return names;
}

void refuse_unknown_model(const std::string& name, std::span<const std::string> known) {
  throw ApiError(404,
                 fmt::format("there is no model {}; this server has {}", quote(name),
                             listed(known, ", ", quote)),
                 "model", "model_not_found");
}

}  // namespace wick::server
