#include "tasks/tune/outline.h"

#include <algorithm>
#include <map>

#include "runtime/dry_run.h"
#include "wick/autograd.h"

namespace wick {
namespace {

/// Where a checkpoint has a projection's weight: in which module, and as which of its parts.
struct Home {
  std::string module;
  std::size_t place = 0;
  /// Its rows lie among those of the other parts, so no adapter can be told to change them.
  bool is_scattered = false;
};

std::map<std::string, Home> homes_in(const StoredTensors& stored, const StoredLayout& layout) {
  constexpr std::string_view kEnding = ".weight";
  std::map<std::string, Home> homes;
  for (const auto& [path, tensor] : stored) {
    if (!path.ends_with(kEnding)) continue;
    const Reading reading(layout, path);
    for (std::size_t place = 0; const Reading::Piece& piece : reading.pieces) {
      homes[piece.path] = {path.substr(0, path.size() - kEnding.size()), place++,
                           !reading.order.empty()};
    }
  }
  return homes;
}

}  // namespace

Outline::Outline(const ModelConfig& config, const Weights& weights)
    : source(WeightsImpl::of(weights).source) {
  const NoGrad inference;
  const DryRun run(weights.device());
  const LoadedModel model(
      config.build, WeightsImpl::changed(dry(weights, run),
                                         [](WeightsImpl& impl) { impl.target.ranks = nullptr; }));
  const Ledger& ledger = model.ledger();
  if (ledger.derivation.layout) layout = *ledger.derivation.layout;
  if (const auto& merged = WeightsImpl::of(weights).replacements) tensors = *merged;
  const auto& stored = WeightsImpl::of(weights).tensors;
  const StoredTensors& read = ledger.tensors_read(weights);
  tensors.insert(read.begin(), read.end());

  std::map<std::string, Home> homes = homes_in(stored ? *stored : StoredTensors(), layout);
  for (std::size_t count = 0; const auto& projection : ledger.projections) {
    Home& home =
        homes.try_emplace(projection->name + ".weight", Home{projection->name}).first->second;
    if (home.is_scattered) continue;
    if (auto name = config.blueprint->module_of(projection->name))
      home = {std::move(*name), count++};
    auto module = std::ranges::find(modules, home.module, &LinearModule::name);
    if (module == modules.end()) {
      module = modules.insert(
          module, {.name = home.module,
                   .inputs = projection->inputs.whole,
                   .is_transposed = Reading(layout, home.module + ".weight").is_transposed});
    }
    // Layers that share a weight each load it.
    if (std::ranges::count(module->parts, projection->name, &LinearModule::Part::projection) > 0)
      continue;
    module->parts.push_back({projection->name, projection->outputs.whole});
    module->outputs += projection->outputs.whole;
  }
  for (LinearModule& module : modules) {
    std::ranges::sort(module.parts, {}, [&](const LinearModule::Part& part) {
      return homes.at(part.projection + ".weight").place;
    });
  }

  // Without a layout to say so, a head that has no weight has the one table of its shape.
  for (const LinearModule& module : modules) {
    const std::string head = module.parts.front().projection + ".weight";
    if (layout.tied || tensors.contains(head)) continue;
    const auto fits = [&](const auto& entry) {
      return entry.second == Shape{module.outputs, module.inputs};
    };
    if (std::ranges::count_if(ledger.shapes, fits) == 1) {
      layout.tied = {std::ranges::find_if(ledger.shapes, fits)->first, head};
    }
  }
}

const LinearModule* Outline::find(const std::string& module) const {
  auto found = std::ranges::find(modules, module, &LinearModule::name);
  if (found == modules.end()) {
    found = std::ranges::find(modules, layout.renamed(module),
                              [&](const LinearModule& each) { return layout.renamed(each.name); });
  }
  return found == modules.end() ? nullptr : &*found;
}

const StoredTensor* Outline::tensor(std::string_view path) const {
  auto found = tensors.find(path);
  if (found == tensors.end() && layout.tied && path == layout.tied->head) {
    found = tensors.find(layout.tied->table);
  }
  return found == tensors.end() ? nullptr : &found->second;
}

}  // namespace wick
