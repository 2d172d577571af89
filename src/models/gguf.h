#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "wick/config.h"
#include "wick/rope.h"
#include "wick/stored_tensor.h"

// What the families share of GGUF's conventions.
namespace wick::gguf {

// The keys that several files name.
inline constexpr std::string_view kRmsNormEpsilon = "attention.layer_norm_rms_epsilon";
inline constexpr std::string_view kLayerNormEpsilon = "attention.layer_norm_epsilon";
inline constexpr std::string_view kMlpWidth = "feed_forward_length";
inline constexpr std::string_view kKvHeads = "attention.head_count_kv";
inline constexpr std::string_view kKeySize = "attention.key_length";
inline constexpr std::string_view kValueSize = "attention.value_length";
inline constexpr std::string_view kLogitCap = "final_logit_softcapping";
inline constexpr std::string_view kExpertCount = "expert_count";
inline constexpr std::string_view kSharedWidth = "expert_shared_feed_forward_length";
inline constexpr std::string_view kExpertScore = "expert_gating_func";
inline constexpr std::int64_t kSoftmaxScore = 1, kSigmoidScore = 2;
inline constexpr std::string_view kWindow = "attention.sliding_window";
inline constexpr std::string_view kWindowPattern = "attention.sliding_window_pattern";
inline constexpr std::string_view kQueryGrowth = "attention.temperature_scale";
inline constexpr std::string_view kRopeSize = "rope.dimension_count";
inline constexpr std::string_view kOriginalContext = "rope.scaling.original_context_length";
inline constexpr std::string_view kYarnGrowth = "rope.scaling.yarn_log_multiplier";

/// A file, as a family reads it.
struct Contents {
  /// Names it in errors.
  std::string source;
  std::string architecture;
  /// Those under the architecture's name, without it.
  Config keys;
  const TensorMap& tensors;
};

/// A config, as a family writes it.
struct Description {
  /// The types that llama.cpp insists on.
  using Value = std::variant<bool, std::uint32_t, float, std::string, std::vector<bool>,
                             std::vector<std::int32_t>>;

  void set(std::string_view key, Value value) { keys.emplace_back(key, std::move(value)); }
  void integer(std::string_view key, std::int64_t value);
  void number(std::string_view key, double value) { set(key, static_cast<float>(value)); }
  /// Throws, for a model that has something which the architecture cannot express.
  [[noreturn]] void refuse(std::string_view feature) const;

  std::string source;
  std::string_view architecture;
  std::vector<std::pair<std::string, Value>> keys;
  /// The keys that were needed, and mean nothing to llama.cpp in this architecture.
  std::vector<std::string_view> ignored_elsewhere;
  /// Those that belong to the config.
  TensorMap tensors;
};

/// A tensor's name in GGUF and its path in a model. Where both end in ".weight" or ".bias", that is
/// left out. Each # stands for a number. In a list, the first that fits is taken.
struct Spelling {
  std::string_view name, path;
};
/// In the architectures that do not call it ffn_norm.
inline constexpr Spelling kPostAttentionNorm{"blk.#.post_attention_norm",
                                             "model.layers.#.post_attention_layernorm"};

/// By an architecture's `own` spellings, or else by those that most have.
std::optional<std::string> path_of(std::span<const Spelling> own, std::string_view name);
std::optional<std::string> name_of(std::span<const Spelling> own, std::string_view path);

/// What a value of general.architecture implies for any decoder.
struct Architecture {
  std::string_view name;
  std::span<const Spelling> spellings = {};
  Activation activation = Activation::silu;
  /// The rows of a query or key head are interleaved, so that neighbours rotate together.
  bool interleaves_heads = false;
};

/// Replaces the parts, if all are there, by one tensor that holds their rows in turn.
void join(StoredTensors& tensors, const std::string& path, const std::vector<std::string>& paths);
/// Splits a layer's attn_qkv, which is read as `module`, into projections with so many outputs.
StoredLayout::Fusion joined_qkv(std::int64_t layer, std::string_view module, std::int64_t queries,
                                std::int64_t keys);
/// Whether a tensor holds the taps of a depthwise convolution, as [channels, taps].
bool is_convolution(std::string_view name);

/// GGUF has one size of window, and a pattern of the layers that have it: a period, or a flag for
/// each.
struct UsualWindows {
  /// Every layer but each `period`th has the window. 0 stands for all layers, and 1 for none.
  std::int64_t period = 0;
  /// For a file that states none.
  std::int64_t window = 0;
};

/// For each layer, how many tokens a query sees. 0 means all.
std::vector<std::int64_t> read_windows(const Config& keys, const UsualWindows& usual,
                                       std::int64_t layers);
void write_windows(Description& out, const UsualWindows& usual,
                   const std::vector<std::int64_t>& windows);

/// What an architecture's rope may have.
struct RopeFeatures {
  /// The tensor rope_freqs, or rope_factors_short and rope_factors_long: a factor for each pair.
  bool factors = false;
  bool long_factors = false;
  /// It is then also what a file means unless it says otherwise.
  bool untruncated_yarn = false;
};

Rope read_rope(const Contents& file, std::int64_t head_dim, std::int64_t context,
               RopeFeatures allowed, std::optional<double> usual_theta);
void write_rope(Description& out, const Rope& rope, std::int64_t head_dim, RopeFeatures allowed);
/// That of the layers with a window, where it differs from `rope`.
Rope read_window_rope(const Config& keys, const Rope& rope);
void write_window_rope(Description& out, const Rope& rope);
inline constexpr double kUsualTheta = 10000;

/// Whether no model reads a tensor as a weight: it belongs to the rope, or serves no text.
bool is_spare(std::string_view name);

}  // namespace wick::gguf
