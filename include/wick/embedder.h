#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wick/device.h"
#include "wick/dtype.h"
#include "wick/export.h"
#include "wick/hub.h"

namespace wick {

/// How the vectors of a text's tokens become one. `splade` gives a weight for each token of the
/// vocabulary, most of them 0.
enum class Pooling : std::uint8_t { cls, mean, last_token, splade };

struct EmbedderOptions {
  HubOptions hub;
  /// Device::open("auto") unless given.
  std::optional<Device> device;
  /// Of the activations. Unless given, what suits the device and the weights.
  std::optional<DType> dtype;
  /// In place of the model's own. A classifier ignores it.
  std::optional<Pooling> pooling;
  /// The most tokens that run at once. A longer text runs alone.
  std::int64_t max_batch_tokens = 16384;
};

struct EmbedOptions {
  /// Which of the model's prompts goes before each text. Unless given, its default one, if any.
  /// An empty name means none.
  std::optional<std::string> prompt_name;
  /// Keeps this many leading elements of each vector, before normalizing. 0 means the model's own
  /// number: all, unless it was saved with a truncate_dim.
  std::int64_t dimensions = 0;
  /// Whether vectors are scaled to length 1. Unless given, as the model's own modules do.
  std::optional<bool> normalize;
  /// Whether a text that is too long loses its end, or is an error. A warning counts such texts.
  bool truncate = true;
  /// Is told the index of each of them, in order.
  std::function<void(std::size_t)> on_truncated;
};

struct ScoreOptions {
  /// Logits, rather than what the model's own activation makes of them.
  bool raw_scores = false;
  /// As in EmbedOptions. A pair loses tokens from its longer text first.
  bool truncate = true;
  std::function<void(std::size_t)> on_truncated;
};

struct TextPair {
  std::string first;
  std::string second;
};

struct RankedText {
  /// Into the texts that were ranked.
  std::size_t index = 0;
  float score = 0;
};

/// An embedding model, a classifier or a reranker, loaded and ready. A call takes any number of
/// texts, and batches them itself. Calls from several threads take turns.
class WICK_API Embedder {
 public:
  /// `model` is a hub id, a folder or a weight file.
  explicit Embedder(std::string_view model, const EmbedderOptions& options = {});
  ~Embedder();
  Embedder(Embedder&&) noexcept;
  Embedder& operator=(Embedder&&) noexcept;

  /// An embedding model's vector for each text.
  std::vector<std::vector<float>> embed(const std::vector<std::string>& texts,
                                        const EmbedOptions& options = {});
  /// A classifier's or a reranker's scores for each text or pair, in the order of `labels`.
  std::vector<std::vector<float>> classify(const std::vector<std::string>& texts,
                                           const ScoreOptions& options = {});
  std::vector<std::vector<float>> classify_pairs(const std::vector<TextPair>& pairs,
                                                 const ScoreOptions& options = {});
  /// A reranker's score for each text as an answer to `query`, the best first.
  std::vector<RankedText> rerank(std::string_view query, const std::vector<std::string>& texts,
                                 const ScoreOptions& options = {});

  /// The elements in a vector unless EmbedOptions says otherwise, or the number of labels.
  std::int64_t dimensions() const;
  /// Empty for an embedding model. A reranker has one.
  const std::vector<std::string>& labels() const;
  /// The most tokens in a text or a pair, markers and prompt included.
  std::int64_t max_length() const;

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace wick
