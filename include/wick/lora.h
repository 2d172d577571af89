#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wick/export.h"
#include "wick/language_model.h"
#include "wick/module.h"

namespace wick {

struct LoraOptions {
  std::int64_t rank = 8;
  /// The adapter's product is scaled by alpha / rank. Unless given, it is twice the rank.
  std::optional<double> alpha;
  /// How the names end of the projections to adapt, such as "q_proj", or those of transformers'
  /// modules, such as "c_attn". Projections that share a module are adapted together. Empty means
  /// all but "lm_head".
  std::vector<std::string> targets;
  /// Of the adapter's input, in training.
  double dropout = 0;
  /// Scales by alpha / sqrt(rank).
  bool rslora = false;
};

/// A frozen model with a LoRA adapter. The parameters are the adapter's, in f32 on the model's
/// device.
class WICK_API LoraModel : public nn::Module {
 public:
  /// With a new adapter, which changes nothing until it is trained.
  explicit LoraModel(const LanguageModel& base, const LoraOptions& options = {});
  /// With an adapter in PEFT's format, from a folder or a hub id. It starts out in evaluation.
  static LoraModel load(const LanguageModel& base, std::string_view adapter,
                        const HubOptions& hub = {});

  /// As in LanguageModel.
  Tensor forward(const Tensor& ids) const;

  /// Writes the adapter in PEFT's format. Earlier files are replaced only once both are complete.
  void save(const std::filesystem::path& folder) const;
  /// Another model, with the adapter's present values added to the weights. Throws if those are
  /// stored quantized.
  LanguageModel merged() const;

  const LanguageModel& base() const { return base_; }

 private:
  LoraModel(LanguageModel base, std::shared_ptr<struct PeftLora> lora);

  LanguageModel base_;
  std::shared_ptr<const PeftLora> lora_;
};

}  // namespace wick
