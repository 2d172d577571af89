#include "models/gguf/architectures.h"

#include <algorithm>
#include <array>

#include "core/fail.h"

namespace wick::gguf {
namespace {

constexpr std::array kArchitectures = {
    Architecture{.name = "llama",
                 .dense_family = "llama",
                 .expert_family = "mixtral",
                 .interleaves_heads = true,
                 .has_rope_factors = true,
                 .has_long_rope = true},
    Architecture{.name = "qwen2", .dense_family = "qwen2", .window_period = 1},
    Architecture{.name = "qwen3", .dense_family = "qwen3", .window_period = 1},
    Architecture{.name = "qwen3moe", .expert_family = "qwen3_moe", .window_period = 1},
    Architecture{.name = "gemma2",
                 .dense_family = "gemma2",
                 .window_period = 2,
                 .window = 4096,
                 .odd_scale_layers = 46},
    Architecture{.name = "gemma3",
                 .dense_family = "gemma3_text",
                 .window_period = 6,
                 .odd_scale_layers = 62},
    Architecture{
        .name = "phi3", .dense_family = "phi3", .joins_projections = true, .has_long_rope = true},
    Architecture{.name = "gpt2", .dense_family = "gpt2", .joins_projections = true},
};

/// GGUF makes fewer distinctions than transformers.
std::string_view plain_family(std::string_view model_type) {
  if (model_type == "mistral" || model_type == "ministral") return "llama";
  return model_type == "gemma3" ? "gemma3_text" : model_type;
}

}  // namespace

const Architecture& Architecture::of(const Metadata& metadata) {
  constexpr std::string_view kKey = "general.architecture";
  if (const auto type = metadata.text("general.type"); type && *type != "model") {
    fail("{}: general.type is {}, so this file is not a language model; name the model's own file",
         metadata.source(), quote(*type));
  }
  const std::optional<std::string_view> name = metadata.text(kKey);
  if (!name) metadata.fail_missing(kKey);
  const auto found = std::ranges::find(kArchitectures, *name, &Architecture::name);
  if (found != kArchitectures.end()) return *found;
  const std::string known = listed(kArchitectures, ", ", &Architecture::name);
  fail("{}: {} is {}, which is not supported; use a model with one of these architectures: {}",
       metadata.source(), kKey, quote(*name), known);
}

const Architecture& Architecture::of(const DecoderConfig& config) {
  const auto found = std::ranges::find(
      kArchitectures, plain_family(config.model_type),
      config.experts ? &Architecture::expert_family : &Architecture::dense_family);
  if (found == kArchitectures.end()) {
    fail("the model type {} cannot be written as GGUF", quote(config.model_type));
  }
  return *found;
}

}  // namespace wick::gguf
