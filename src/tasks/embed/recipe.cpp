#include "tasks/embed/recipe.h"

#include <algorithm>

#include "core/fail.h"
#include "formats/inner_path.h"
#include "models/families.h"
#include "tasks/checkpoint.h"
#include "tasks/embed/outputs.h"

namespace wick {
namespace {

constexpr Config::Range<std::int64_t> kLabels{1, 1 << 20};

std::vector<std::string> read_labels(const Config& json) {
  const Config names = json.object("id2label");
  // transformers leaves out its default of two.
  const std::int64_t count =
      names.empty() ? json.integer("num_labels", kLabels, 2) : std::ssize(names.keys());
  std::vector<std::string> labels;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::string key = std::to_string(i);
    if (!names.empty() && !names.has(key))
      names.refuse(key, "is missing; number the labels from 0");
    labels.push_back(names.text(key, "LABEL_" + key));
  }
  return labels;
}

ModelConfig read_headless_decoder(ModelSource& source, const Config& json) {
  refuse_speech_model(json);
  if (!json.flag("is_causal", true)) json.unsupported("is_causal", "false", "causal attention");
  if (!writes_text(json.text("model_type", ""))) {
    json.unsupported("model_type", json.text("model_type", ""),
                     "one of these architectures: " + EncoderConfig::model_types() +
                         ", or a decoder such as qwen3");
  }
  ModelConfig config(read_blueprint(json.without("architectures")), read_stored_dtype(json));
  config.require_decoder_only("embedding");
  config.scheme = read_scheme(source, json);
  return config;
}

ActivationFunction activation_for_problem(const Config& json, std::size_t labels) {
  const std::string problem = json.text("problem_type", "");
  if (problem == "regression") return unchanged;
  if (problem == "multi_label_classification" || labels == 1) return sigmoid;
  return softmax_of_rows;
}

void read_activations(const Config& json, EmbeddingRecipe& recipe) {
  // sentence-transformers has kept it in three places, of which the newest counts.
  ActivationFunction own = recipe.settings.activation;
  if (!own) own = read_torch_activation(json.object("sentence_transformers"), "activation_fn", own);
  if (!own) own = read_torch_activation(json, "sbert_ce_default_activation_function", own);
  recipe.label_activation = own ? own : activation_for_problem(json, recipe.labels.size());
  // Training marks most rerankers as regressions, which CrossEncoder does not go by.
  recipe.rank_activation = own ? own : ActivationFunction{sigmoid};
}

void read_classifier(const Config& json, EmbeddingRecipe& recipe) {
  if (!has_architecture(json, "ForSequenceClassification")) {
    json.unsupported("architectures", json.texts("architectures").front(),
                     "a head that classifies whole sequences");
  }
  recipe.labels = read_labels(json);
  read_activations(json, recipe);
  using Kind = EmbeddingModel::Kind;
  recipe.kind = recipe.labels.size() == 1 ? Kind::reranker : Kind::classifier;
  if (const EncoderConfig* encoder = recipe.encoder()) {
    recipe.modules.pooling = encoder->classifies_mean ? Pooling::mean : Pooling::cls;
  } else {
    recipe.modules.pooling = Pooling::last_token;
  }
}

void read_embedder(ModelSource& source, const EmbeddingModel::Options& options, bool has_masked_lm,
                   EmbeddingRecipe& recipe) {
  SentenceModules& modules = recipe.modules;
  modules = SentenceModules::read(source, options.pooling);
  const EncoderConfig* encoder = recipe.encoder();
  if (!modules.pooling && encoder) {
    modules.pooling = Pooling::mean;
    if (encoder->model_type.find("bert") != std::string::npos) recipe.tei_pooling = Pooling::cls;
  }
  if (!modules.pooling) {
    source.fail_missing("1_Pooling/config.json",
                        "choose how to pool its tokens with the pooling option");
  }
  if (modules.pooling == Pooling::splade && !(encoder && has_masked_lm)) {
    fail("{}: splade pooling needs a model whose architecture ends in ForMaskedLM",
         quote(source.name()));
  }
  if (options.dense_path.empty()) return;
  if (!is_inner_path(options.dense_path)) {
    fail("dense path: expected a subfolder of the model, such as 2_Dense, but got {}",
         quote(options.dense_path));
  }
  modules.dense = {options.dense_path};
}

}  // namespace

bool has_architecture(const Config& json, std::string_view ending) {
  return std::ranges::any_of(json.texts("architectures"),
                             [&](const std::string& name) { return name.ends_with(ending); });
}

EmbeddingRecipe EmbeddingRecipe::read(ModelSource& source, const EmbeddingModel::Options& options) {
  EmbeddingRecipe recipe{.settings = SentenceSettings::read(source)};
  if (source.gguf_metadata()) {
    recipe.config = ModelConfig::read(source);
    read_embedder(source, options, false, recipe);
  } else {
    const Config json = open_config(source);
    if (EncoderConfig::describes(json)) {
      recipe.config = EncoderConfig::read(json);
    } else {
      recipe.config = read_headless_decoder(source, json);
    }
    if (has_architecture(json, "Classification")) {
      read_classifier(json, recipe);
    } else {
      read_embedder(source, options, has_architecture(json, "MaskedLM"), recipe);
    }
  }
  if (auto* decoder = std::get_if<ModelConfig>(&recipe.config)) {
    if (SharedBlueprint trunk = decoder->blueprint->headless())
      *decoder = ModelConfig(std::move(trunk), decoder->stored_dtype);
  }

  const EncoderConfig* encoder = recipe.encoder();
  const std::int64_t positions =
      encoder ? encoder->max_length() : std::get<ModelConfig>(recipe.config).context;
  recipe.settings.max_length = std::min(recipe.settings.max_length.value_or(positions), positions);
  return recipe;
}

}  // namespace wick
