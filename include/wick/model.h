#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "wick/batch.h"
#include "wick/config.h"
#include "wick/export.h"
#include "wick/hybrid.h"
#include "wick/transformer.h"
#include "wick/weights.h"

// All that it takes to write a model that the engine batches and serves.
namespace wick {

/// What a model takes in besides its own tokens.
struct Media {
  enum class Kind : std::uint8_t { text, audio, image };

  Kind kind = Kind::text;
  /// i32 [tokens], f32 [samples], or u8 [height, width, 3].
  Tensor data;
};

/// All that the engine knows of a model. Its layers load from Weights, and declare their state
/// there.
///
/// The engine builds it more than once: first on a device that only counts, to learn its sizes and
/// the memory that it needs. These functions may be captured, so they read no values on the host,
/// and keep nothing between calls except in Pages and State.
class WICK_API Model {
 public:
  /// What an encoder-decoder model takes with each request. The prompt is then the decoder's.
  struct Source {
    /// Text or audio.
    Media::Kind kind = Media::Kind::text;
    /// A text has at most so many tokens, and audio exactly so many samples.
    std::int64_t length = 0;
    /// What `encode` makes of audio. A text has a position for each token.
    std::int64_t positions = 0;
  };

  struct Traits {
    /// The longest sequence that it was made for.
    std::int64_t context = 0;
    /// Whether it has no positions beyond that, as with a learned table of them.
    bool has_last_position = false;
    std::optional<Source> source;
  };

  explicit Model(const Traits& traits) : traits_(traits) {}
  virtual ~Model() = default;
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  /// The last layer's output, [tokens, width].
  virtual Tensor forward(const Batch& batch) const = 0;
  /// [rows, vocabulary], from some rows of that.
  virtual Tensor logits(const Tensor& hidden) const = 0;
  /// What embeddings are pooled from: those rows after any final norm that `logits` applies.
  virtual Tensor last_hidden_state(const Tensor& hidden) const { return hidden; }
  /// [positions, width], for several media on the model's device. `batch` has a whole sequence for
  /// each, with a token for each of its positions. The ids are those of a text, and otherwise 0.
  /// Unless overridden, it refuses.
  virtual Tensor encode(std::span<const Media> media, const Batch& batch) const;

  const Traits& traits() const { return traits_; }

 private:
  Traits traits_;
};

/// How a model is made from a checkpoint's config.json and its tensors.
struct ModelFamily {
  std::function<std::unique_ptr<Model>(const Config&, const Weights&)> build;
};

/// For `GeneratorOptions::family`.
template <std::derived_from<Model> M>
  requires std::constructible_from<M, const Config&, const Weights&>
std::shared_ptr<const ModelFamily> family() {
  return std::make_shared<const ModelFamily>(
      ModelFamily{[](const Config& config, const Weights& weights) {
        return std::make_unique<M>(config, weights);
      }});
}

}  // namespace wick
