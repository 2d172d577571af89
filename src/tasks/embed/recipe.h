#pragma once

#include <string>
#include <variant>
#include <vector>

#include "models/encoder.h"
#include "tasks/checkpoint.h"
#include "tasks/embed/embedding_model.h"
#include "tasks/embed/sentence_files.h"

namespace wick {

/// What a model's files and the user's options say is to be computed. It takes no weights to know.
struct EmbeddingRecipe {
  /// Decides as sentence-transformers does, and for a classifier as transformers' pipeline does.
  static EmbeddingRecipe read(ModelSource& source, const EmbeddingModel::Options& options);

  /// Null for a decoder.
  const EncoderConfig* encoder() const {
    const auto* own = std::get_if<SharedEncoderConfig>(&config);
    return own != nullptr ? own->get() : nullptr;
  }

  std::variant<SharedEncoderConfig, ModelConfig> config;
  EmbeddingModel::Kind kind = EmbeddingModel::Kind::embedder;
  /// For a classifier or a reranker.
  std::vector<std::string> labels;
  /// `pooling` is set here, and `max_length` below.
  SentenceModules modules;
  SentenceSettings settings;
  /// Set where TEI pools otherwise: it takes the first token of a BERT that names no pooling.
  std::optional<Pooling> tei_pooling;
  /// From logits to the scores of labels, and to those of a ranking.
  ActivationFunction label_activation = nullptr;
  ActivationFunction rank_activation = nullptr;
};

/// Whether an entry of a config's `architectures` ends like that.
bool has_architecture(const Config& json, std::string_view ending);

}  // namespace wick
