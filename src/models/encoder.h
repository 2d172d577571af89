#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wick/model.h"

// What the families of bidirectional text encoders share. They are in bert.cpp and modernbert.cpp.
namespace wick {

class Encoder {
 public:
  virtual ~Encoder() = default;

  /// [tokens, width], for whole sequences. `segments` is i32 [tokens].
  virtual Tensor forward(const Batch& batch, const Tensor& segments) const = 0;
  /// [vocabulary, width].
  virtual const Tensor& token_table() const = 0;
};

/// Which of the heads that a checkpoint may hold is to be used.
enum class EncoderHead : std::uint8_t { none, classifier, masked_lm };

/// A config that has been read and checked. The defaults are BERT's.
struct EncoderConfig {
  /// A projection, an activation and perhaps a norm, before the projection that gives logits.
  struct Head {
    /// Where each is stored. The norm may have no name, and then there is none.
    std::string dense, norm, projection;
    /// Nothing stands for tanh.
    std::optional<Activation> activation;
    bool dense_bias = true;
    bool logit_bias = true;
    /// Where the projection's bias may be stored instead.
    std::string bias_alias;
  };

  /// Whether a config.json is that of a supported family.
  static bool describes(const Config& json);
  /// The supported values of `model_type`, for messages.
  static std::string model_types();
  /// Refuses by name whatever the family cannot do.
  static std::shared_ptr<const EncoderConfig> read(const Config& json);

  virtual ~EncoderConfig() = default;

  /// Reads the keys that all families have, over the defaults.
  void read_shared_keys(const Config& json);
  /// With the family's names, and without the other heads.
  Weights laid_out(const Weights& weights, EncoderHead head) const;
  /// From such weights.
  virtual std::unique_ptr<Encoder> build(const Weights& weights) const = 0;

  nn::Norm load_norm(const Weights& weights) const { return nn::LayerNorm(weights, width, norm); }
  /// The most tokens in a sequence.
  std::int64_t max_length() const { return positions - (padding_id ? *padding_id + 1 : 0); }

  /// transformers' name for it. The model does not go by it.
  std::string model_type;
  std::int64_t vocabulary = 30522, width = 768, mlp_width = 3072;
  std::int64_t heads = 12, layers = 12;
  std::int64_t positions = 512;
  /// RoBERTa's way: this token has its id as its position, and the others count on from there.
  std::optional<std::int64_t> padding_id;
  /// The rows of the table of segments. 0 means none.
  std::int64_t segments = 0;
  nn::NormOptions norm{.eps = 1e-12};
  Activation activation = Activation::gelu;

  Head classifier, masked_lm;
  /// Whether the classifier reads the mean of the tokens rather than the first.
  bool classifies_mean = false;
  bool tied_embeddings = true;

  StoredLayout stored;
  /// After that layout: how the paths of the encoder itself start, and that of its table of tokens.
  std::vector<std::string> trunk;
  std::string token_table;
};
using SharedEncoderConfig = std::shared_ptr<const EncoderConfig>;

/// From rows of an Encoder's output to f32 logits.
class PredictionHead {
 public:
  static PredictionHead classifier(const EncoderConfig& config, const Weights& weights,
                                   std::int64_t labels);
  static PredictionHead masked_lm(const EncoderConfig& config, const Weights& weights,
                                  const Encoder& encoder);

  Tensor forward(const Tensor& x) const;

 private:
  PredictionHead(const EncoderConfig& config, const EncoderConfig::Head& head,
                 const Weights& weights, Tensor matrix);

  nn::Linear dense_;
  std::optional<Activation> activation_;
  std::optional<nn::Norm> norm_;
  Tensor matrix_, bias_;
};

SharedEncoderConfig read_bert(const Config& json);
SharedEncoderConfig read_roberta(const Config& json);
SharedEncoderConfig read_distilbert(const Config& json);
SharedEncoderConfig read_mpnet(const Config& json);
SharedEncoderConfig read_modernbert(const Config& json);

}  // namespace wick
