#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "nn/weights.h"
#include "tasks/embed/recipe.h"
#include "wick/batch.h"

namespace wick {

/// The loaded stages from packed tokens to a row for each sequence, whatever the architecture.
struct EmbeddingNetwork {
  using Stage = std::function<Tensor(const Tensor&)>;

  /// All but the dense modules, which have files of their own.
  static EmbeddingNetwork build(const EmbeddingRecipe& recipe, const Weights& weights);
  /// Fetches the weights, and loads every stage.
  static EmbeddingNetwork load(const EmbeddingRecipe& recipe, ModelSource& source,
                               const LoadTarget& target);
  /// The same for a dry-run device. It fetches no weights but those of the dense modules.
  static EmbeddingNetwork outline(const EmbeddingRecipe& recipe, ModelSource& source,
                                  const LoadTarget& target);

  Device device = Device::cpu();
  DType dtype = DType::f32;
  /// The ranges of a token's id, of its segment's, and of a sequence's length.
  std::int64_t vocabulary = 0;
  std::int64_t segments = 0;
  std::int64_t max_length = 0;
  /// As in EncoderConfig.
  std::optional<std::int64_t> padding_id;

  /// [tokens, width], from a batch and its tokens' segments.
  std::function<Tensor(const Batch&, const Tensor&)> transformer;
  std::int64_t width = 0;
  /// The most that its temporaries take for each token.
  std::int64_t token_bytes = 0;
  Pooling pooling = Pooling::cls;
  /// For SPLADE: from tokens' vectors to f32 logits over the vocabulary.
  Stage token_logits;
  /// What pooled vectors go through, and how many elements they have then.
  std::vector<Stage> heads;
  std::int64_t dimensions = 0;
  /// Of every stage's weights.
  FileWatch files;
};

}  // namespace wick
