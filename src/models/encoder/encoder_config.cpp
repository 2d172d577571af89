#include "models/encoder/encoder_config.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "models/families.h"

namespace wick {
namespace {

using namespace limits;

constexpr Integers kEncoderPositions{1, kMaxContext};
constexpr Integers kSegments{0, 1024};
/// transformers' MPNet sorts distances into this many, however many rows their table has.
constexpr std::int64_t kMpnetBuckets = 32;

/// The keys that all families have. Of two spellings, the second is DistilBERT's or ModernBERT's.
void read_shared_keys(const Config& json, EncoderConfig& config) {
  const auto size = [&](std::initializer_list<std::string_view> keys, Integers range,
                        std::int64_t usual) {
    return json.integer(json.spelling(keys), range, usual);
  };
  config.vocabulary = size({"vocab_size"}, kVocabulary, config.vocabulary);
  config.width = size({"hidden_size", "dim"}, kWidth, config.width);
  config.mlp_width = size({"intermediate_size", "hidden_dim"}, kWidth, config.mlp_width);
  config.heads = size({"num_attention_heads", "n_heads"}, kHeads, config.heads);
  config.reaches.resize(
      size({"num_hidden_layers", "n_layers"}, kLayers, std::ssize(config.reaches)), -1);
  config.positions = size({"max_position_embeddings"}, kEncoderPositions, config.positions);
  if (config.width % config.heads != 0 || config.width / config.heads > kHeadDim.max) {
    json.refuse(json.spelling({"num_attention_heads", "n_heads"}),
                fmt::format("is {}, which does not divide the width of {} into heads of at most "
                            "{}; correct it",
                            config.heads, config.width, kHeadDim.max));
  }
  config.norm_eps = static_cast<float>(
      json.number(config.pre_norm ? "norm_eps" : "layer_norm_eps", {0, 1}, config.norm_eps));
  config.activation = json.activation(
      json.spelling({"hidden_activation", "hidden_act", "activation"}), config.activation);
  config.tied_embeddings = json.flag("tie_word_embeddings", true);
  if (json.flag("is_decoder", false)) {
    json.unsupported("is_decoder", "true", "attention in both directions");
  }
}

// BERT and those that differ from it in a few keys.

void read_bert_keys(const Config& json, EncoderConfig& config) {
  read_shared_keys(json, config);
  if (const std::string kind = json.text("position_embedding_type", "absolute");
      kind != "absolute") {
    json.unsupported("position_embedding_type", kind, "absolute positions");
  }
  if (config.segments > 0) config.segments = json.integer("type_vocab_size", kSegments, 2);
  if (config.max_length() < 1) {
    json.refuse("max_position_embeddings", "leaves no position after pad_token_id; correct them");
  }
}

EncoderConfig read_bert(const Config& json) {
  EncoderConfig config;
  read_bert_keys(json, config);
  config.masked_lm.activation = config.activation;
  return config;
}

EncoderConfig read_roberta(const Config& json) {
  EncoderConfig config{.padding_id = json.integer("pad_token_id", {0, kVocabulary.max}, 1)};
  if (json.text("model_type", "") == "roberta") config.vocabulary = 50265;
  read_bert_keys(json, config);
  return config;
}

EncoderConfig read_distilbert(const Config& json) {
  EncoderConfig config{.segments = 0, .classifier = {.activation = Activation::relu}};
  config.reaches.resize(6);
  read_bert_keys(json, config);
  config.masked_lm.activation = config.activation;
  return config;
}

EncoderConfig read_mpnet(const Config& json) {
  EncoderConfig config{.vocabulary = 30527,
                       .padding_id = 1,
                       .segments = 0,
                       .distance_buckets = json.integer("relative_attention_num_buckets",
                                                        {kMpnetBuckets, 1024}, kMpnetBuckets)};
  read_bert_keys(json, config);
  return config;
}

// ModernBERT.

Rope read_modern_rope(const Config& json, std::string_view layer_type,
                      std::string_view old_theta_key, double usual_theta) {
  const Config parameters = json.object("rope_parameters").object(layer_type);
  for (const Config& scaling : {parameters, json.object("rope_scaling")}) {
    const std::string_view key = scaling.spelling({"rope_type", "type"});
    if (const std::string kind = scaling.text(key, "default"); kind != "default") {
      scaling.unsupported(key, kind, "the default rope");
    }
  }
  return {.theta = parameters.number("rope_theta", kTheta,
                                     json.number(old_theta_key, kTheta, usual_theta))};
}

void read_reaches(const Config& json, EncoderConfig& config) {
  const std::int64_t reach = json.integer("local_attention", kEncoderPositions, 128) / 2;
  const auto period =
      static_cast<std::size_t>(json.integer("global_attn_every_n_layers", kLayers, 3));
  const std::vector<std::string> types = json.texts("layer_types");
  if (!types.empty() && types.size() != config.reaches.size()) {
    json.refuse("layer_types", fmt::format("has {} entries for {} layers; correct it", types.size(),
                                           config.reaches.size()));
  }
  for (const std::string& type : types) {
    if (type != "full_attention" && type != "sliding_attention") {
      json.unsupported("layer_types", type, "full_attention or sliding_attention");
    }
  }
  for (std::size_t i = 0; i < config.reaches.size(); ++i) {
    if (types.empty() ? i % period != 0 : types[i] == "sliding_attention")
      config.reaches[i] = reach;
  }
}

EncoderConfig read_modernbert(const Config& json) {
  EncoderConfig config{.vocabulary = 50368,
                       .mlp_width = 1152,
                       .reaches = std::vector<std::int64_t>(22, -1),
                       .positions = 8192,
                       .segments = 0,
                       .pre_norm = true,
                       .norm_eps = 1e-5F,
                       .norm_bias = json.flag("norm_bias", false),
                       .attention_bias = json.flag("attention_bias", false),
                       .gated_mlp = true,
                       .mlp_bias = json.flag("mlp_bias", false)};
  read_shared_keys(json, config);
  if (config.width / config.heads % 2 != 0) {
    json.refuse("num_attention_heads", "gives heads of an odd width, which rope cannot turn");
  }
  read_reaches(json, config);
  const Rope global = read_modern_rope(json, "full_attention", "global_rope_theta", 160000);
  const double usual_local = json.is_null("local_rope_theta") ? global.theta : 10000;
  config.ropes = {global,
                  read_modern_rope(json, "sliding_attention", "local_rope_theta", usual_local)};

  config.classifier = {.activation = json.activation("classifier_activation", Activation::gelu),
                       .norm = true,
                       .dense_bias = json.flag("classifier_bias", false)};
  config.masked_lm = config.classifier;
  config.masked_lm.logit_bias = json.flag("decoder_bias", true);
  const std::string pooling = json.text("classifier_pooling", "cls");
  if (pooling != "cls" && pooling != "mean") {
    json.unsupported("classifier_pooling", pooling, "cls or mean");
  }
  config.classifies_mean = pooling == "mean";
  return config;
}

struct EncoderFamily {
  std::string_view model_type;
  EncoderConfig (*read)(const Config& json);
};

constexpr std::array kEncoderFamilies = {
    EncoderFamily{"bert", read_bert},
    EncoderFamily{"roberta", read_roberta},
    EncoderFamily{"xlm-roberta", read_roberta},
    EncoderFamily{"camembert", read_roberta},
    EncoderFamily{"distilbert", read_distilbert},
    EncoderFamily{"mpnet", read_mpnet},
    EncoderFamily{"modernbert", read_modernbert},
};

const EncoderFamily* find_family(const Config& json) {
  const auto found =
      std::ranges::find(kEncoderFamilies, json.text("model_type", ""), &EncoderFamily::model_type);
  return found == kEncoderFamilies.end() ? nullptr : &*found;
}

}  // namespace

bool EncoderConfig::describes(const Config& json) { return find_family(json) != nullptr; }

std::string EncoderConfig::model_types() {
  return listed(kEncoderFamilies, ", ", &EncoderFamily::model_type);
}

EncoderConfig EncoderConfig::read(const Config& json) {
  refuse_quantization(json);
  const EncoderFamily* family = find_family(json);
  if (!family) {
    json.unsupported("model_type", json.text("model_type", ""),
                     "one of these architectures: " + model_types());
  }
  EncoderConfig config = family->read(json);
  config.model_type = family->model_type;
  return config;
}

}  // namespace wick
