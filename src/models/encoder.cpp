#include "models/encoder.h"

#include <algorithm>
#include <array>

#include "models/config_checks.h"
#include "models/families.h"

namespace wick {
namespace {

struct EncoderFamily {
  std::string_view model_type;
  SharedEncoderConfig (*read)(const Config& json);
};

constexpr auto kEncoderFamilies = std::to_array<EncoderFamily>({
    {"bert", read_bert},
    {"roberta", read_roberta},
    {"xlm-roberta", read_roberta},
    {"camembert", read_roberta},
    {"distilbert", read_distilbert},
    {"mpnet", read_mpnet},
    {"modernbert", read_modernbert},
});

const EncoderFamily* find_encoder_family(const Config& json) {
  const auto found =
      std::ranges::find(kEncoderFamilies, json.text("model_type", ""), &EncoderFamily::model_type);
  return found == kEncoderFamilies.end() ? nullptr : &*found;
}

}  // namespace

bool EncoderConfig::describes(const Config& json) { return find_encoder_family(json) != nullptr; }

std::string EncoderConfig::model_types() {
  std::string list;
  for (const EncoderFamily& family : kEncoderFamilies) {
    list.append(list.empty() ? "" : ", ").append(family.model_type);
  }
  return list;
}

SharedEncoderConfig EncoderConfig::read(const Config& json) {
  for (const std::string_view key : kQuantizationKeys) {
    if (const Config settings = json.object(key); !settings.empty())
      json.unsupported(key, settings.text("quant_method", "set"), "f32, f16 or bf16 weights");
  }
  const EncoderFamily* family = find_encoder_family(json);
  if (family == nullptr) {
    json.unsupported("model_type", json.text("model_type", ""),
                     "one of these architectures: " + model_types());
  }
  return family->read(json);
}

// Of two spellings, the second is DistilBERT's.
void EncoderConfig::read_shared_keys(const Config& json) {
  using namespace limits;
  model_type = json.text("model_type", "");
  vocabulary = json.integer("vocab_size", kVocabulary, vocabulary);
  width = json.integer(json.spelling({"hidden_size", "dim"}), kWidth, width);
  mlp_width = json.integer(json.spelling({"intermediate_size", "hidden_dim"}), kWidth, mlp_width);
  heads = read_heads(json, json.spelling({"num_attention_heads", "n_heads"}), width, heads);
  layers = json.integer(json.spelling({"num_hidden_layers", "n_layers"}), kLayers, layers);
  positions = json.integer("max_position_embeddings", {1, kMaxContext}, positions);
  activation =
      json.activation(json.spelling({"hidden_activation", "hidden_act", "activation"}), activation);
  tied_embeddings = json.flag("tie_word_embeddings", true);
  if (json.flag("is_decoder", false)) {
    json.unsupported("is_decoder", "true", "attention in both directions");
  }
}

Weights EncoderConfig::laid_out(const Weights& weights, EncoderHead head) const {
  // Encoders are fine-tuned under heads of any name, so all else counts as another head.
  std::vector<std::string> wanted = trunk;
  if (head != EncoderHead::none) {
    const Head& own = head == EncoderHead::classifier ? classifier : masked_lm;
    wanted.insert(wanted.end(), {own.dense + '.', own.norm + '.', own.projection + '.'});
  }
  return weights.adapted(stored).adapted([&](StoredTensors& tensors) {
    if (const auto bias = tensors.extract(masked_lm.bias_alias)) {
      tensors.emplace(masked_lm.projection + ".bias", bias.mapped());
    }
    if (tied_embeddings && (head == EncoderHead::masked_lm || !tensors.contains(token_table))) {
      merge_tied(tensors, token_table, masked_lm.projection + ".weight");
    }
    std::erase_if(tensors, [&](const auto& entry) {
      return std::ranges::none_of(
          wanted, [&](const std::string& start) { return entry.first.starts_with(start); });
    });
  });
}

PredictionHead::PredictionHead(const EncoderConfig& config, const EncoderConfig::Head& head,
                               const Weights& weights, Tensor matrix)
    : dense_(weights / head.dense, config.width, config.width, head.dense_bias),
      activation_(head.activation),
      matrix_(std::move(matrix)) {
  if (!head.norm.empty()) norm_.emplace(config.load_norm(weights / head.norm));
  if (head.logit_bias) bias_ = (weights / head.projection).vector("bias", matrix_.size(0));
}

PredictionHead PredictionHead::classifier(const EncoderConfig& config, const Weights& weights,
                                          std::int64_t labels) {
  return {config, config.classifier, weights,
          (weights / config.classifier.projection).matrix("weight", labels, config.width)};
}

PredictionHead PredictionHead::masked_lm(const EncoderConfig& config, const Weights& weights,
                                         const Encoder& encoder) {
  const Weights projection = weights / config.masked_lm.projection;
  return {config, config.masked_lm, weights,
          config.tied_embeddings && !projection.stores("weight")
              ? encoder.token_table()
              : projection.matrix("weight", config.vocabulary, config.width)};
}

Tensor PredictionHead::forward(const Tensor& x) const {
  // No linear kernel ends in tanh.
  const Tensor hidden =
      !activation_ ? tanh(dense_.forward(x)) : dense_.forward(x, {.activation = *activation_});
  return fast::linear(norm_ ? norm_->forward(hidden) : hidden, {&matrix_, 1},
                      {.bias = bias_, .f32_output = true});
}

}  // namespace wick
