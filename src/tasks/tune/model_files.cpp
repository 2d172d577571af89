#include "tasks/tune/model_files.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "formats/bytes.h"
#include "formats/weight_files.h"
#include "io/ascii.h"
#include "io/hub_names.h"
#include "nn/adapters.h"
#include "tasks/quantization.h"
#include "tasks/tune/merge.h"

namespace wick {
namespace {

namespace fs = std::filesystem;

bool is_on_hub(const std::string& name) {
  std::error_code ignored;
  return hub::is_repo_id(name) && !fs::exists(name, ignored);
}

bool holds_own_base(ModelSource& source) {
  return !is_on_hub(source.name()) && source.find("config.json") &&
         std::ranges::any_of(kWeightFileNames,
                             [&](std::string_view file) { return source.find(file).has_value(); });
}

Merged merge_files(const PeftFiles& adapter, const Weights& weights, const ModelConfig& config) {
  const Outline model(config, weights);
  return {weights, model, adapter.fitted_to(model).by_projection()};
}

}  // namespace

void warn_of_another_base(const std::string& model, const PeftFiles& adapter) {
  const std::string& base = adapter.config().base();
  const auto repository = [](const std::string& id) {
    return ascii::lower(id.substr(id.rfind('/') + 1));
  };
  // A repository of GGUF files adds to its source's name.
  const std::string own = repository(model);
  if (!is_on_hub(model) || !is_on_hub(base) || own == repository(base) ||
      own.find("gguf") != own.npos)
    return;
  warn("the adapter was trained on {}, and is used with {}", quote(base), quote(model));
}

ModelFiles::ModelFiles(std::string_view model, const HubOptions& hub, std::string_view adapter)
    : base_(ModelSource::open(model, hub)) {
  // A GGUF file may have had the adapter beside it merged in already.
  if (!base_->is_gguf() && base_->find(kAdapterConfig)) {
    if (!adapter.empty()) {
      fail("{}: holds a PEFT adapter already, so it cannot take {}; name a base model",
           quote(model), quote(adapter));
    }
    take_as_adapter(hub);
  } else if (!adapter.empty()) {
    adapter_source_ = ModelSource::open(adapter, {.on_progress = hub.on_progress});
    adapter_.emplace(*adapter_source_);
    warn_of_another_base(base_->name(), *adapter_);
  }
}

void ModelFiles::take_as_adapter(const HubOptions& hub) {
  const std::string name = base_->name();
  const std::optional<fs::path> file = base_->named_file();
  const bool names_adapter = file && file->filename().string().starts_with("adapter_");
  if ((file && !names_adapter) || holds_own_base(*base_)) {
    const std::string folder = file ? (file->parent_path() / ".").string() : name;
    adapter_source_ = ModelSource::open(file && !names_adapter ? folder : name, hub);
    if (names_adapter) base_ = ModelSource::open(folder, hub);
    base_->claim_adapter();
    adapter_.emplace(*adapter_source_);
    return;
  }
  adapter_source_ = std::move(base_);
  const PeftConfig& config = adapter_.emplace(*adapter_source_).config();
  if (config.base().empty()) {
    fail(
        "{}: this PEFT adapter does not name its base; give that as the model, with this as its "
        "adapter",
        quote(name));
  }
  base_ = in_context(fmt::format("{}: the base of this PEFT adapter", quote(name)), [&] {
    return ModelSource::open(config.base(), {config.base_revision(), hub.on_progress});
  });
  brings_text_ = std::ranges::any_of(
      std::array{"tokenizer.json", "tokenizer.model", "vocab.json"},
      [&](const char* each) { return adapter_source_->find(each).has_value(); });
}

std::set<fs::path> ModelFiles::files_found() const {
  std::set<fs::path> files;
  for (const ModelSource* source : {base_.get(), adapter_source_.get()}) {
    if (source == nullptr) continue;
    for (const fs::path& file : source->files_found()) files.insert(fs::absolute(file));
  }
  return files;
}

Weights ModelFiles::merged(const Weights& weights, const ModelConfig& config) const {
  return adapter_ ? merge_files(*adapter_, weights, config).whole() : weights;
}

Weights ModelFiles::prepared(const Weights& weights, const ModelConfig& config,
                             std::string_view quantization) const {
  if (!adapter_) return quantized(weights, config, quantization);
  // A 16-bit matrix would round a light adapter away, and widening it would double what is read.
  const WeightsImpl& impl = WeightsImpl::of(weights);
  const bool is_f32 =
      impl.dtype() == DType::f32 && (impl.target.dtype || impl.stored == DType::f32);
  if (quantization.empty() && !is_f32)
    return with_adapter(weights, adapter_->fitted_to(Outline(config, weights)).by_projection());
  Merged sum = merge_files(*adapter_, weights, config);
  const Weights result = quantized(sum.weights, config, quantization);
  return sum.rest.empty() ? result : with_adapter(result, std::move(sum.rest));
}

}  // namespace wick
