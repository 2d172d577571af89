#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/kernel_args.h"
#include "nn/rope.h"
#include "wick/config.h"

namespace wick {

/// Rotary angles are computed in f32, which holds every position up to this one exactly.
inline constexpr std::int64_t kMaxContext = std::int64_t{1} << 24;

/// All that sets one decoder apart from another. The defaults are Llama's.
struct DecoderConfig {
  /// A mixture of gated MLPs; see ExpertsArgs.
  struct Experts {
    std::int64_t count = 0;
    std::int64_t active = 0;
    std::int64_t mlp_width = 0;
    bool renormalize = true;
    /// The layers that have a plain MLP instead.
    std::vector<std::int64_t> dense_layers;
  };
  /// How a checkpoint's tensors differ from those that the Decoder computes with.
  struct Storage {
    /// What has to be added to the weights of the norms.
    float norm_offset = 0;
    /// Whether the matrices within a layer are [in, out].
    bool transposed = false;
  };

  /// Reads a config.json, and refuses by name whatever the Decoder cannot do.
  static DecoderConfig read(const Config& json);
  /// What the models of a supported `model_type` share, and transformers' defaults for it. Sizes
  /// without a default are 0.
  static DecoderConfig of_family(std::string_view model_type);

  bool has_experts_in(std::int64_t layer) const {
    return experts && std::ranges::count(experts->dense_layers, layer) == 0;
  }

  /// transformers' name for the family. The Decoder does not go by it.
  std::string model_type = "llama";
  std::int64_t vocabulary = 0;
  std::int64_t width = 0;
  std::int64_t mlp_width = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_dim = 0;
  /// For each layer, how many tokens a query sees, its own included. 0 means all.
  std::vector<std::int64_t> windows;
  /// The longest sequence that the model was made for.
  std::int64_t context = 0;

  Rope rope;
  /// For the layers with a window, if theirs differs.
  std::optional<Rope> window_rope;
  /// Adds a row of a [context, width] table to each token's embedding.
  bool learned_positions = false;
  /// Multiplies the embeddings by the square root of the width.
  bool scaled_embeddings = false;
  /// Takes logits with the embedding table, unless the weights have a head that differs from it.
  bool tied_embeddings = false;
  /// Whether no logits will be taken, so that no head is needed.
  bool headless = false;

  float norm_eps = 1e-6F;
  /// LayerNorms with a bias, in place of RMSNorms.
  bool layer_norms = false;
  /// Normalizes each head of the queries and the keys, before the rotation.
  bool head_norms = false;
  /// Normalizes what attention and the MLP add to the residual.
  bool output_norms = false;

  /// 1 / sqrt(head_dim) unless given.
  std::optional<float> attention_scale;
  /// If positive, a score or a logit s becomes cap × tanh(s / cap).
  float attention_cap = 0;
  float logit_cap = 0;
  bool qkv_bias = false;
  bool attention_out_bias = false;

  Activation activation = Activation::silu;
  bool gated_mlp = true;
  bool mlp_bias = false;
  std::optional<Experts> experts;

  /// Whether activations grow beyond what f16 holds.
  bool wide_activations = false;
  /// How the file says the weights are stored. Only random weights go by it.
  DType stored_dtype = DType::f32;
  Storage storage;
};

/// What any config says that its weights are stored in.
DType read_stored_dtype(const Config& json);

}  // namespace wick
