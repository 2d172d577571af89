#include "models/whisper/config.h"

#include <string>

namespace wick::whisper {

Config Config::read(const wick::Config& json) {
  constexpr wick::Config::Range<std::int64_t> kSizes{1, 1 << 20};
  if (!describes(json))
    json.unsupported("model_type", json.text("model_type", ""), "the type whisper");
  if (const std::string name = json.text("activation_function", "gelu"); name != "gelu") {
    json.unsupported("activation_function", name, "gelu");
  }
  json.integer("max_source_positions", {kAudioPositions, kAudioPositions}, kAudioPositions);

  const std::int64_t width = json.integer("d_model", kSizes);
  const auto read_stack = [&](const std::string& side) {
    const Stack stack{.layers = json.integer(side + "_layers", {1, 1024}),
                      .heads = json.integer(side + "_attention_heads", kSizes),
                      .hidden = json.integer(side + "_ffn_dim", kSizes)};
    if (width % (2 * stack.heads) != 0)
      json.refuse(side + "_attention_heads", "must divide half of d_model");
    return stack;
  };
  return {.mel_bins = json.integer("num_mel_bins", {1, 512}, 80),
          .width = width,
          .vocabulary = json.integer("vocab_size", kSizes),
          .context = json.integer("max_target_positions", {16, 1 << 16}, 448),
          .encoder = read_stack("encoder"),
          .decoder = read_stack("decoder")};
}

}  // namespace wick::whisper
