#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/model_source.h"
#include "ops/activation.h"
#include "text/tokenizer/model_input.h"
#include "wick/embedder.h"

namespace wick {

/// A model that turns texts into vectors or scores: what Embedder and the server share.
class EmbeddingModel {
 public:
  static constexpr std::int64_t kMaxBatchTokens = std::int64_t{1} << 24;

  struct Options {
    Device device = Device::cpu();
    std::optional<DType> dtype;
    /// In place of the model's own.
    std::optional<Pooling> pooling;
    /// A folder of the model that holds the one dense module to use.
    std::string dense_path;
    /// The most tokens in a batch. No input is longer.
    std::int64_t max_batch_tokens = 16384;
    /// Raises that to the longest input that the model takes.
    bool fits_any_input = false;
  };

  enum class Kind : std::uint8_t { embedder, classifier, reranker };

  struct Info {
    Kind kind = Kind::embedder;
    Pooling pooling = Pooling::cls;
    /// The same, or `cls` in place of `mean`; see Input::pools_first.
    Pooling tei_pooling = Pooling::cls;
    DType dtype = DType::f32;
    /// The length of a pooled vector, and that of a token's.
    std::int64_t dimensions = 0;
    std::int64_t token_dimensions = 0;
    /// The model's own limit, which may exceed max_batch_tokens.
    std::int64_t max_input_length = 0;
    /// Where sentence-transformers cuts a text, which may be sooner.
    std::int64_t default_length = 0;
    /// Whether it cuts off the start.
    bool truncates_left = false;
    /// For a classifier or a reranker, by index.
    std::vector<std::string> labels;
    /// As sentence-transformers stores them.
    std::map<std::string, std::string, std::less<>> prompts;
    std::optional<std::string> default_prompt_name;
    /// At most `dimensions`.
    std::int64_t default_dimensions = 0;
    bool normalizes = false;
    /// As in EmbeddingRecipe and SentenceSettings. TEI's routes go by none of these.
    ActivationFunction label_activation = nullptr;
    ActivationFunction rank_activation = nullptr;
    std::string unsupported;
  };

  struct Text {
    std::string_view first;
    std::optional<std::string_view> second;
    /// Goes before `first`.
    std::string_view prompt;
  };

  struct Input {
    ModelInput tokens;
    /// How many leading tokens pooling leaves out.
    std::int64_t unpooled = 0;
    /// Asks for each token's vector.
    bool per_token = false;
    /// Narrows a mean to the first token.
    bool pools_first = false;
  };

  /// Whether the model is one of these rather than one that generates. Fetches no weights.
  static bool describes(ModelSource& source);

  /// Loads the weights, and gets every kernel ready.
  EmbeddingModel(ModelSource& source, const Options& options);
  ~EmbeddingModel();

  const Info& info() const;
  const Tokenizer& tokenizer() const;
  /// The most that a batch takes of the device, beyond the weights.
  std::int64_t working_bytes() const;

  /// Any thread may call this, also during `run`.
  Input prepare(const Text& text, const ModelInputOptions& options) const;

  /// Runs inputs that are not empty, within the limits, as one packed batch. Each gives its pooled
  /// vector, not normalized; or its tokens' vectors in a row; or its logits. One call at a time.
  /// An input that overflows gives values that are not finite, and leaves the others as they are.
  std::vector<std::vector<float>> run(std::span<const Input> inputs);

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace wick
