#include "models/gguf.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include "wick/error.h"

namespace wick::gguf {
namespace {

constexpr auto kUsualNames = std::to_array<Spelling>({
    {"token_embd", "model.embed_tokens"},
    {"position_embd", "model.embed_positions"},
    {"output_norm", "model.norm"},
    {"output", "lm_head"},

    {"blk.#.attn_norm", "model.layers.#.input_layernorm"},
    {"blk.#.attn_qkv", "model.layers.#.self_attn.qkv_proj"},
    {"blk.#.attn_q", "model.layers.#.self_attn.q_proj"},
    {"blk.#.attn_k", "model.layers.#.self_attn.k_proj"},
    {"blk.#.attn_v", "model.layers.#.self_attn.v_proj"},
    {"blk.#.attn_q_norm", "model.layers.#.self_attn.q_norm"},
    {"blk.#.attn_k_norm", "model.layers.#.self_attn.k_norm"},
    {"blk.#.attn_output", "model.layers.#.self_attn.o_proj"},
    {"blk.#.attn_sinks.weight", "model.layers.#.self_attn.sinks"},

    {"blk.#.ffn_norm", "model.layers.#.post_attention_layernorm"},
    {"blk.#.ffn_gate", "model.layers.#.mlp.gate_proj"},
    {"blk.#.ffn_up", "model.layers.#.mlp.up_proj"},
    {"blk.#.ffn_down", "model.layers.#.mlp.down_proj"},
    {"blk.#.post_ffw_norm", "model.layers.#.post_feedforward_layernorm"},

    {"blk.#.exp_probs_b.bias", "model.layers.#.mlp.gate.e_score_correction_bias"},
    {"blk.#.ffn_gate_inp", "model.layers.#.mlp.gate"},
    {"blk.#.ffn_gate_exps", "model.layers.#.mlp.experts.gate_proj"},
    {"blk.#.ffn_up_exps", "model.layers.#.mlp.experts.up_proj"},
    {"blk.#.ffn_gate_up_exps", "model.layers.#.mlp.experts.gate_up_proj"},
    {"blk.#.ffn_down_exps", "model.layers.#.mlp.experts.down_proj"},
    {"blk.#.ffn_gate_shexp", "model.layers.#.mlp.shared_experts.gate_proj"},
    {"blk.#.ffn_up_shexp", "model.layers.#.mlp.shared_experts.up_proj"},
    {"blk.#.ffn_down_shexp", "model.layers.#.mlp.shared_experts.down_proj"},
    // The first files of Mixtral have a tensor for each expert.
    {"blk.#.ffn_gate.#", "model.layers.#.mlp.experts.#.gate_proj"},
    {"blk.#.ffn_up.#", "model.layers.#.mlp.experts.#.up_proj"},
    {"blk.#.ffn_down.#", "model.layers.#.mlp.experts.#.down_proj"},
});

/// See UsualWindows::period.
std::vector<std::int64_t> periodic(std::int64_t layers, std::int64_t window, std::int64_t period) {
  std::vector<std::int64_t> windows(layers, window);
  for (std::int64_t i = period - 1; period > 0 && i < layers; i += period) windows[i] = 0;
  return windows;
}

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

std::optional<std::string> translate(std::span<const Spelling> own, std::string_view name,
                                     std::string_view Spelling::* from,
                                     std::string_view Spelling::* to) {
  const std::size_t dot = std::min(name.rfind('.'), name.size());
  for (const std::span<const Spelling> spellings : {own, std::span<const Spelling>(kUsualNames)}) {
    for (const Spelling& spelling : spellings) {
      for (const std::size_t end : {name.size(), dot}) {
        const auto numbers = match(spelling.*from, name.substr(0, end));
        if (!numbers) continue;
        std::string result(spelling.*to);
        for (const std::string_view number : *numbers) result.replace(result.find('#'), 1, number);
        return result.append(name.substr(end));
      }
    }
  }
  return std::nullopt;
}

}  // namespace

void Description::integer(std::string_view key, std::int64_t value) {
  constexpr std::int64_t kMax = std::numeric_limits<std::uint32_t>::max();
  set(key, static_cast<std::uint32_t>(std::min(value, kMax)));
}

void Description::refuse(std::string_view feature) const {
  throw Error(
      fmt::format("{}: GGUF's {} architecture cannot express {}; run the model from its "
                  "safetensors, with --quant",
                  source, architecture, feature));
}

std::optional<std::string> path_of(std::span<const Spelling> own, std::string_view name) {
  return translate(own, name, &Spelling::name, &Spelling::path);
}

std::optional<std::string> name_of(std::span<const Spelling> own, std::string_view path) {
  return translate(own, path, &Spelling::path, &Spelling::name);
}

void join(StoredTensors& tensors, const std::string& path, const std::vector<std::string>& paths) {
  if (!std::ranges::all_of(paths, [&](const std::string& part) { return tensors.contains(part); }))
    return;
  std::vector<StoredTensor> parts;
  parts.reserve(paths.size());
  for (const std::string& part : paths) parts.push_back(tensors.extract(part).mapped());
  tensors.emplace(path, StoredTensor::concatenated(std::move(parts)));
}

StoredLayout::Fusion joined_qkv(std::int64_t layer, std::string_view module, std::int64_t queries,
                                std::int64_t keys) {
  const auto path = [&](std::string_view name) { return fmt::format("layers.{}.{}", layer, name); };
  return {path(module),
          {{path("self_attn.q_proj"), queries},
           {path("self_attn.k_proj"), keys},
           {path("self_attn.v_proj"), keys}}};
}

bool is_convolution(std::string_view name) {
  return name.ends_with(".ssm_conv1d.weight") || name.ends_with(".ple_conv1d.weight") ||
         name.ends_with(".shortconv.conv.weight");
}

std::vector<std::int64_t> read_windows(const Config& keys, const UsualWindows& usual,
                                       std::int64_t layers) {
  const std::int64_t window =
      std::min(keys.integer(kWindow, {0, limits::kPositions.max}, usual.window), kMaxContext);
  if (!keys.is_list(kWindowPattern)) {
    return periodic(layers, window,
                    keys.integer(kWindowPattern, {0, limits::kLayers.max}, usual.period));
  }
  std::vector<std::int64_t> windows = keys.integers(kWindowPattern, {0, limits::kPositions.max});
  if (std::ssize(windows) != layers) {
    keys.refuse(kWindowPattern, fmt::format("has {} entries for {} layers; convert the model again",
                                            windows.size(), layers));
  }
  for (std::int64_t& each : windows) each = each != 0 ? window : 0;
  return windows;
}

void write_windows(Description& out, const UsualWindows& usual,
                   const std::vector<std::int64_t>& windows) {
  const std::int64_t used = std::ranges::max(windows);
  // Where a window is implied, only a pattern can take it away.
  const std::int64_t window = used > 0 ? used : usual.window;
  if (window == 0) return;
  out.integer(kWindow, window);
  // llama.cpp has windows only in the architectures whose layers alternate.
  const bool alternates = usual.period > 1;
  if (!alternates) out.ignored_elsewhere.push_back(kWindow);

  const auto first_without = std::ranges::find(windows, 0);
  const std::int64_t period =
      first_without == windows.end() ? 0 : first_without - windows.begin() + 1;
  const auto fits = [&](std::int64_t each) {
    return windows == periodic(std::ssize(windows), window, each);
  };
  if (fits(usual.period)) return;
  if (fits(period)) return out.integer(kWindowPattern, period);
  out.set(kWindowPattern, std::vector<bool>(windows.begin(), windows.end()));
  if (alternates) out.ignored_elsewhere.push_back(kWindowPattern);
}

}  // namespace wick::gguf
