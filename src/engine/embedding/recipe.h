#pragma once

#include <string>
#include <variant>
#include <vector>

#include "engine/embedding/embedding_model.h"
#include "engine/embedding/sentence_files.h"
#include "models/decoder_config.h"
#include "models/encoder/encoder_config.h"

namespace wick {

/// What a model's files and the user's options say is to be computed. It takes no weights to know.
struct EmbeddingRecipe {
  /// Decides as text-embeddings-inference does.
  static EmbeddingRecipe read(ModelSource& source, const EmbeddingModel::Options& options);

  std::variant<EncoderConfig, DecoderConfig> config;
  EmbeddingModel::Kind kind = EmbeddingModel::Kind::embedder;
  /// For a classifier or a reranker.
  std::vector<std::string> labels;
  /// `pooling` is set here, and `max_length` below.
  SentenceModules modules;
  SentenceSettings settings;
};

/// Whether an entry of a config's `architectures` ends like that.
bool has_architecture(const ConfigReader& json, std::string_view ending);

}  // namespace wick
