#include "tasks/generate/named_adapters.h"

#include <algorithm>

#include "core/fail.h"
#include "nn/adapters.h"

namespace wick {

std::optional<int> find_adapter(const AdapterNames& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<int>(found - names.begin());
}

NamedAdapters::NamedAdapters(std::span<const NamedAdapter> adapters, const HubOptions& hub) {
  if (std::ssize(adapters) > AdapterSet::kMaxAdapters) {
    fail("a model takes at most {} adapters, but was given {}", AdapterSet::kMaxAdapters,
         adapters.size());
  }
  for (const auto& [name, source] : adapters) {
    if (source.empty()) fail("the adapter {} has no folder or id", quote(name));
    std::string called = name.empty() ? public_name(source) : name;
    if (find_adapter(names_, called))
      fail("two adapters are called {}; give each a name of its own", quote(called));
    names_.push_back(std::move(called));
  }
  // The revision is the base's.
  for (const NamedAdapter& adapter : adapters)
    files_.emplace_back(*ModelSource::open(adapter.source, {.on_progress = hub.on_progress}));
}

Weights NamedAdapters::added_to(const Weights& weights, const ModelConfig& config) const {
  if (files_.empty()) return weights;
  if (config.encoder_input) {
    fail(
        "an encoder-decoder model takes no adapters that requests choose; to have one always on, "
        "name that as the model");
  }
  const Outline model(config, weights);
  std::vector<LoraWeights> adapters;
  adapters.reserve(files_.size());
  for (const PeftFiles& files : files_) adapters.push_back(files.fitted_to(model).by_projection());
  return with_adapters(weights, std::move(adapters));
}

}  // namespace wick
