#include <algorithm>
#include <cmath>
#include <set>

#include "core/fail.h"
#include "nn/initial_values.h"
#include "tasks/generate/language_model.h"
#include "tasks/tune/merge.h"
#include "wick/lora.h"

namespace wick {
namespace {

bool is_target(const LinearModule& module, std::string_view target) {
  return is_called(module.name, target) ||
         std::ranges::any_of(module.parts, [&](const LinearModule::Part& part) {
           return is_called(part.projection, target);
         });
}

void check_lora_options(const LoraOptions& options, const Outline& model) {
  constexpr std::int64_t kMaxRank = 1 << 14;
  if (options.rank < 1 || options.rank > kMaxRank) {
    fail("LoraModel: rank must be from 1 to {}, but is {}", kMaxRank, options.rank);
  }
  if (options.alpha && (!std::isfinite(*options.alpha) || *options.alpha <= 0)) {
    fail("LoraModel: alpha must be positive and finite, but is {}", *options.alpha);
  }
  nn::check_probability("LoraModel", "dropout", options.dropout);
  for (const std::string& target : options.targets) {
    const auto fits = [&](const LinearModule& module) { return is_target(module, target); };
    if (std::ranges::any_of(model.modules, fits)) continue;
    std::set<std::string_view> endings;
    for (const LinearModule& module : model.modules) {
      for (const LinearModule::Part& part : module.parts)
        endings.insert(last_part(part.projection));
    }
    fail("LoraModel: the target {} fits no projection; their names end in {}", quote(target),
         listed(endings));
  }
}

std::shared_ptr<PeftLora> new_adapter(const Outline& model, const LoraOptions& options) {
  check_lora_options(options, model);
  auto lora = std::make_shared<PeftLora>(PeftLora{{}, options.rslora, options.dropout});
  for (const LinearModule& module : model.modules) {
    const auto fits = [&](const std::string& target) { return is_target(module, target); };
    if (options.targets.empty() ? is_target(module, "lm_head")
                                : std::ranges::none_of(options.targets, fits)) {
      continue;
    }
    lora->layers.push_back({module,
                            nn::initial_values({options.rank, module.inputs}, module.inputs),
                            zeros({module.outputs, options.rank}),
                            options.alpha.value_or(2 * static_cast<double>(options.rank))});
  }
  if (lora->layers.empty()) fail("LoraModel: the model has no nn::Linear to adapt");
  return lora;
}

}  // namespace

LoraModel::LoraModel(LanguageModel base, std::shared_ptr<PeftLora> lora) : base_(std::move(base)) {
  if (!base_.parameters().empty()) {
    fail("LoraModel: the base must be frozen, but was loaded as trainable");
  }
  for (PeftLora::Layer& layer : lora->layers) {
    layer.a = parameter(layer.module.name + std::string(kFactorA), layer.a.to(base_.device()));
    layer.b = parameter(layer.module.name + std::string(kFactorB), layer.b.to(base_.device()));
  }
  lora_ = std::move(lora);
}

LoraModel::LoraModel(const LanguageModel& base, const LoraOptions& options)
    : LoraModel(base, new_adapter(base.impl_->outline(), options)) {}

LoraModel LoraModel::load(const LanguageModel& base, std::string_view adapter,
                          const HubOptions& hub) {
  const PeftFiles files(*ModelSource::open(adapter, hub));
  warn_of_another_base(base.impl_->source.name, files);
  const LoraModel model(base, std::make_shared<PeftLora>(files.fitted_to(base.impl_->outline())));
  model.eval();
  return model;
}

Tensor LoraModel::forward(const Tensor& ids) const {
  const double p = is_training() ? lora_->dropout : 0;
  LanguageModel::Adapters adapters;
  for (const PeftLora::Layer& layer : lora_->layers) {
    for (std::int64_t row = 0; const auto& [projection, outputs] : layer.module.parts) {
      adapters[projection] = [a = layer.a, b = layer.b.narrow(0, row, outputs), p,
                              scale = lora_->scale_of(layer)](const Tensor& x) {
        return linear(linear(dropout(x.to(a.dtype()), p, p > 0), a) * scale, b);
      };
      row += outputs;
    }
  }
  return base_.forward(ids, adapters);
}

void LoraModel::save(const std::filesystem::path& folder) const {
  save_adapter(folder, base_.impl_->source, *lora_);
}

LanguageModel LoraModel::merged() const {
  const LanguageModel::Impl& base = *base_.impl_;
  const Merged sum(base.weights, base.outline(), lora_->by_projection());
  Provenance source = base.source;
  source.is_plain = false;
  LanguageModel model = base_;
  model.impl_ = std::make_shared<const LanguageModel::Impl>(
      base.config, base.text, std::move(source), base.stored, sum.whole());
  return model;
}

}  // namespace wick
