#include "models/gguf/names.h"

#include <algorithm>
#include <array>
#include <vector>

namespace wick::gguf {
namespace {

/// Without ".weight" or ".bias". Each # stands for a number.
struct Spelling {
  std::string_view gguf;
  std::string_view standard;
  /// Which models spell it so, unless all do.
  bool (*applies)(const DecoderConfig&) = nullptr;
};

bool has_output_norms(const DecoderConfig& config) { return config.output_norms; }
bool has_joined_gate(const DecoderConfig& config) { return config.model_type == "phi3"; }

/// The first that fits is taken.
constexpr auto kSpellings = std::to_array<Spelling>({
    {"token_embd", "model.embed_tokens"},
    {"position_embd", "model.embed_positions"},
    {"output_norm", "model.norm"},
    {"output", "lm_head"},

    {"blk.#.attn_norm", "model.layers.#.input_layernorm"},
    {"blk.#.post_attention_norm", "model.layers.#.post_attention_layernorm", has_output_norms},
    {"blk.#.ffn_norm", "model.layers.#.pre_feedforward_layernorm", has_output_norms},
    {"blk.#.ffn_norm", "model.layers.#.post_attention_layernorm"},
    {"blk.#.post_ffw_norm", "model.layers.#.post_feedforward_layernorm"},

    {"blk.#.attn_qkv", "model.layers.#.self_attn.qkv_proj"},
    {"blk.#.attn_q", "model.layers.#.self_attn.q_proj"},
    {"blk.#.attn_k", "model.layers.#.self_attn.k_proj"},
    {"blk.#.attn_v", "model.layers.#.self_attn.v_proj"},
    {"blk.#.attn_q_norm", "model.layers.#.self_attn.q_norm"},
    {"blk.#.attn_k_norm", "model.layers.#.self_attn.k_norm"},
    {"blk.#.attn_output", "model.layers.#.self_attn.o_proj"},

    {"blk.#.ffn_gate", "model.layers.#.mlp.gate_proj"},
    {"blk.#.ffn_up", "model.layers.#.mlp.gate_up_proj", has_joined_gate},
    {"blk.#.ffn_up", "model.layers.#.mlp.up_proj"},
    {"blk.#.ffn_down", "model.layers.#.mlp.down_proj"},

    {"blk.#.ffn_gate_inp", "model.layers.#.mlp.gate"},
    {"blk.#.ffn_gate_exps", "model.layers.#.mlp.experts.gate_proj"},
    {"blk.#.ffn_up_exps", "model.layers.#.mlp.experts.up_proj"},
    {"blk.#.ffn_gate_up_exps", "model.layers.#.mlp.experts.gate_up_proj"},
    {"blk.#.ffn_down_exps", "model.layers.#.mlp.experts.down_proj"},
    // The first files of Mixtral have a tensor for each expert.
    {"blk.#.ffn_gate.#", "model.layers.#.mlp.experts.#.gate_proj"},
    {"blk.#.ffn_up.#", "model.layers.#.mlp.experts.#.up_proj"},
    {"blk.#.ffn_down.#", "model.layers.#.mlp.experts.#.down_proj"},
});

/// The numbers in `stem`, if it has the form of `pattern`.
std::optional<std::vector<std::string_view>> match(std::string_view pattern,
                                                   std::string_view stem) {
  std::vector<std::string_view> numbers;
  for (const char c : pattern) {
    if (c == '#') {
      numbers.push_back(stem.substr(0, stem.find_first_not_of("0123456789")));
      if (numbers.back().empty()) return std::nullopt;
    } else if (!stem.starts_with(c)) {
      return std::nullopt;
    }
    stem.remove_prefix(c == '#' ? numbers.back().size() : 1);
  }
  return stem.empty() ? std::optional(numbers) : std::nullopt;
}

std::optional<std::string> translate(const DecoderConfig& config, std::string_view name,
                                     std::string_view Spelling::* from,
                                     std::string_view Spelling::* to) {
  const std::size_t dot = std::min(name.rfind('.'), name.size());
  for (const Spelling& spelling : kSpellings) {
    const auto numbers = match(spelling.*from, name.substr(0, dot));
    if (!numbers || (spelling.applies && !spelling.applies(config))) continue;
    std::string result(spelling.*to);
    for (const std::string_view number : *numbers) result.replace(result.find('#'), 1, number);
    return result.append(name.substr(dot));
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> standard_path(const DecoderConfig& config, std::string_view name) {
  return translate(config, name, &Spelling::gguf, &Spelling::standard);
}

std::optional<std::string> tensor_name(const DecoderConfig& config, std::string_view path) {
  return translate(config, path, &Spelling::standard, &Spelling::gguf);
}

}  // namespace wick::gguf
