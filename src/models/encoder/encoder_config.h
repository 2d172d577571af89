#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/kernel_args.h"
#include "wick/config.h"
#include "wick/rope.h"

namespace wick {

/// All that sets one encoder apart from another. The defaults are BERT's.
struct EncoderConfig {
  /// A projection, an activation and perhaps a norm, before the projection that gives logits.
  struct Head {
    /// Nothing stands for tanh.
    std::optional<Activation> activation;
    bool norm = false;
    bool dense_bias = true;
    bool logit_bias = true;
  };
  /// For the layers without a window, and for those with one.
  struct Ropes {
    Rope global, local;
  };

  /// Whether a config.json is that of a supported family.
  static bool describes(const Config& json);
  /// The supported values of `model_type`, for messages.
  static std::string model_types();
  /// Reads a config.json, and refuses by name whatever the Encoder cannot do.
  static EncoderConfig read(const Config& json);

  /// The most tokens in a sequence.
  std::int64_t max_length() const { return positions - (padding_id ? *padding_id + 1 : 0); }

  /// transformers' name for the family. The Encoder does not go by it.
  std::string model_type = "bert";
  std::int64_t vocabulary = 30522;
  std::int64_t width = 768;
  std::int64_t mlp_width = 3072;
  std::int64_t heads = 12;
  /// For each layer, how many tokens a query sees on either side. -1 means all.
  std::vector<std::int64_t> reaches = std::vector<std::int64_t>(12, -1);

  /// The rows of the table of positions, unless there are ropes.
  std::int64_t positions = 512;
  /// RoBERTa's way: this token has its id as its position, and the others count on from there.
  std::optional<std::int64_t> padding_id;
  std::optional<Ropes> ropes;
  /// The rows of the table of segments, and of that of MPNet's biases by distance. 0 means none.
  std::int64_t segments = 2;
  std::int64_t distance_buckets = 0;

  /// Normalizes each branch's input, and the last layer's output, rather than each sum.
  bool pre_norm = false;
  float norm_eps = 1e-12F;
  bool norm_bias = true;
  bool attention_bias = true;
  Activation activation = Activation::gelu;
  bool gated_mlp = false;
  bool mlp_bias = true;

  Head classifier;
  /// Whether the classifier reads the mean of the tokens rather than the first.
  bool classifies_mean = false;
  Head masked_lm{.activation = Activation::gelu, .norm = true};
  bool tied_embeddings = true;
};

}  // namespace wick
