#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string_view>

#include "tasks/tune/peft.h"

namespace wick {

/// Models of one shape can be told apart only by name, and copies have other owners.
void warn_of_another_base(const std::string& model, const PeftFiles& adapter);

/// What `--model` and `--adapter` name: a model that writes text, and at most one adapter.
class ModelFiles {
 public:
  /// As in transformers, `model` may be an adapter too. Its base is then the model in the same
  /// folder, or else the one that its config names.
  ModelFiles(std::string_view model, const HubOptions& hub, std::string_view adapter = {});

  ModelSource& base() const { return *base_; }
  /// Has the tokenizer and the chat template. An adapter that is named as the model may bring its
  /// own.
  ModelSource& text() const { return brings_text_ ? *adapter_source_ : *base_; }
  bool has_adapter() const { return adapter_.has_value(); }
  /// Those of both that have been asked for so far, as absolute paths.
  std::set<std::filesystem::path> files_found() const;

  /// The base's weights with the adapter merged in. Throws if it cannot be.
  Weights merged(const Weights& weights, const ModelConfig& config) const;
  /// The base's weights as they run: with the adapter, and after that any quantization.
  Weights prepared(const Weights& weights, const ModelConfig& config,
                   std::string_view quantization) const;

 private:
  void take_as_adapter(const HubOptions& hub);

  std::unique_ptr<ModelSource> base_, adapter_source_;
  std::optional<PeftFiles> adapter_;
  bool brings_text_ = false;
};

}  // namespace wick
