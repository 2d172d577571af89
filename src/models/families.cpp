#include "models/families.h"

#include <algorithm>
#include <array>

#include "models/encoder.h"
#include "wick/error.h"

namespace wick {
namespace {

const auto& families() {
  static const std::array all = {llama_family(),  qwen3_5_family(),  qwen4_family(),
                                 gemma4_family(), deepseek_family(), nemotron_h_family(),
                                 lfm2_family(),   t5_family()};
  return all;
}

void append_name(std::string& list, std::string_view name) {
  list.append(list.empty() ? "" : ", ").append(name);
}

constexpr std::string_view kNoGguf =
    "this family of models has no form in GGUF; run it from its safetensors, with --quant";

}  // namespace

StoredTensors Blueprint::from_gguf(const TensorMap& /*tensors*/) const {
  throw Error(std::string(kNoGguf));
}
// NOLINTNEXTLINE(performance-unnecessary-value-param): an override changes them.
StoredTensors Blueprint::to_gguf(StoredTensors /*tensors*/) const {
  throw Error(std::string(kNoGguf));
}

gguf::Description Blueprint::describe_in_gguf(const std::string& source) const {
  throw Error(source + ": " + std::string(kNoGguf));
}

std::string Blueprint::gguf_name(std::string_view path) const {
  return gguf::name_of({}, path).value_or(std::string(path));
}

SharedBlueprint read_blueprint(const Config& json) {
  const std::vector<std::string> architectures = json.texts("architectures");
  const std::string architecture = architectures.empty() ? "" : architectures.front();
  const std::string model_type = json.text("model_type", "");
  if (model_type.empty() && architecture.empty()) {
    json.refuse("model_type", "is missing; use the config.json of a transformers model");
  }
  std::string known;
  for (const Family& family : families()) {
    for (const Family::Type& type : family.types) {
      append_name(known, type.model_type);
      if (model_type.empty() ? type.architecture != architecture : type.model_type != model_type)
        continue;
      if (!architecture.empty() && architecture != type.architecture &&
          !architecture.ends_with("ForCausalLM")) {
        json.unsupported("architectures", architecture, type.architecture);
      }
      return family.read(json, type.model_type);
    }
  }
  refuse_speech_model(json);
  if (EncoderConfig::describes(json)) {
    json.refuse("model_type",
                "is \"" + model_type + "\", which writes no text; use embed or serve");
  }
  json.unsupported(model_type.empty() ? "architectures" : "model_type",
                   model_type.empty() ? architecture : model_type,
                   "one of these architectures: " + known);
}

const Family& gguf_family(const Config& general) {
  if (!general.has("architecture"))
    general.refuse("architecture", "is missing; download or convert the model again");
  const std::string architecture = general.text("architecture", "");
  std::string known;
  for (const Family& family : families()) {
    for (const std::string_view name : family.gguf_architectures) {
      if (name == architecture) return family;
      append_name(known, name);
    }
  }
  general.unsupported("architecture", architecture, "one of these architectures: " + known);
}

bool writes_text(std::string_view model_type) {
  return std::ranges::any_of(families(), [&](const Family& family) {
    return std::ranges::count(family.types, model_type, &Family::Type::model_type) > 0;
  });
}

void refuse_speech_model(const Config& json) {
  if (json.text("model_type", "") != "whisper") return;
  json.refuse("model_type", "is \"whisper\", which hears speech; use transcribe or serve");
}

}  // namespace wick
