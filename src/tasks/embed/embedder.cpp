#include "wick/embedder.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "core/fail.h"
#include "core/interrupt.h"
#include "tasks/embed/embedding_model.h"
#include "tasks/embed/outputs.h"
#include "tasks/embed/tokenizing_queue.h"

namespace wick {
namespace {

using Text = EmbeddingModel::Text;
using Vectors = std::vector<std::vector<float>>;

/// Starting a thread takes as long as tokenizing a fraction of this.
constexpr std::size_t kBytesPerThread = 16384;
/// These keep up with a GPU.
constexpr int kMaxTokenizingThreads = 8;

int tokenizing_threads(std::span<const Text> texts) {
  std::size_t bytes = 0;
  for (const Text& text : texts) bytes += text.first.size() + text.second.value_or("").size();
  const auto most =
      static_cast<std::size_t>(std::min(get_num_threads() - 1, kMaxTokenizingThreads));
  return static_cast<int>(std::min({bytes / kBytesPerThread, texts.size() / 2, most}));
}

std::vector<Text> as_texts(const std::vector<std::string>& texts, std::string_view prompt = {}) {
  std::vector<Text> views;
  views.reserve(texts.size());
  for (const std::string& text : texts) views.push_back({.first = text, .prompt = prompt});
  return views;
}

std::vector<float> activated(ActivationFunction activation, const std::vector<float>& logits) {
  return activation(Tensor::from(logits, {std::ssize(logits)})).to_vector<float>();
}

std::string_view find_prompt(const EmbeddingModel::Info& info,
                             const std::optional<std::string>& asked) {
  const std::string name = asked.value_or(info.default_prompt_name.value_or(""));
  if (name.empty()) return {};
  if (const auto found = info.prompts.find(name); found != info.prompts.end()) return found->second;
  const std::string known =
      listed(info.prompts, ", ", [](const auto& entry) { return quote(entry.first); });
  fail("embed: the model has no prompt named {}; it has {}", quote(name),
       known.empty() ? "none" : known);
}

}  // namespace

struct Embedder::Impl {
  Impl(ModelSource& source, const EmbedderOptions& options)
      : model(source, {.device = options.device ? *options.device : Device::open("auto"),
                       .dtype = options.dtype,
                       .pooling = options.pooling,
                       .max_batch_tokens = options.max_batch_tokens,
                       .fits_any_input = true}),
        batch_tokens(options.max_batch_tokens),
        max_length(model.info().default_length) {
    const std::string& unsupported = model.info().unsupported;
    if (!unsupported.empty()) fail("{}: {}", quote(source.name()), unsupported);
  }

  EmbeddingModel::Input tokenize(const Text& text, bool truncate) const {
    EmbeddingModel::Input input = model.prepare(
        text,
        {.max_tokens = truncate ? max_length : 0, .truncate_left = model.info().truncates_left});
    const std::int64_t length = std::ssize(input.tokens.ids);
    if (length == 0) fail("it has no tokens");
    if (length > max_length) {
      fail("it has {} tokens, but the limit is {}; shorten it, or allow truncation", length,
           max_length);
    }
    return input;
  }

  /// `call` names the caller in messages.
  Vectors run(std::string_view call, std::span<const Text> texts, bool truncate,
              const std::function<void(std::size_t)>& on_truncated) {
    std::vector<std::size_t> cut;
    Vectors results = run_in_batches(call, texts, truncate, cut);
    if (cut.empty()) return results;
    warn(
        "{}: {} of {} texts had more than the model's {} tokens and lost the rest, the first at "
        "index {}",
        call, cut.size(), texts.size(), max_length, cut.front());
    if (on_truncated) std::ranges::for_each(cut, on_truncated);
    return results;
  }

  /// Adds to `cut` the indices of the texts that lose tokens.
  Vectors run_in_batches(std::string_view call, std::span<const Text> texts, bool truncate,
                         std::vector<std::size_t>& cut) {
    const std::lock_guard turn(mutex);
    TokenizingQueue queue({texts.size(), tokenizing_threads(texts), batch_tokens},
                          [&](std::size_t index) {
                            try {
                              return tokenize(texts[index], truncate);
                            } catch (const Error& error) {
                              fail("{}: the text at index {}: {}", call, index, error.what());
                            }
                          });
    Vectors results;
    results.reserve(texts.size());
    while (results.size() < texts.size()) {
      poll_interrupt();
      const std::vector<EmbeddingModel::Input> batch = queue.take_batch();
      for (std::size_t i = 0; i < batch.size(); ++i) {
        if (batch[i].tokens.truncated) cut.push_back(results.size() + i);
      }
      for (std::vector<float>& result : model.run(batch)) {
        if (!all_finite(result)) {
          fail(
              "{}: the text at index {}: the model's output in {} is not finite; use a wider "
              "dtype, or download the weights again",
              call, results.size(), model.info().dtype);
        }
        results.push_back(std::move(result));
      }
    }
    return results;
  }

  Vectors logits(std::string_view call, std::vector<Text> texts, const ScoreOptions& options) {
    if (model.info().kind == EmbeddingModel::Kind::embedder) {
      fail("{}: this model gives vectors rather than scores; use one for sequence classification",
           call);
    }
    const std::string_view prompt = find_prompt(model.info(), std::nullopt);
    for (Text& text : texts) text.prompt = prompt;
    return run(call, texts, options.truncate, options.on_truncated);
  }

  Vectors classify(std::vector<Text> texts, const ScoreOptions& options) {
    Vectors scores = logits("classify", std::move(texts), options);
    if (options.raw_scores) return scores;
    for (std::vector<float>& row : scores) row = activated(model.info().label_activation, row);
    return scores;
  }

  EmbeddingModel model;
  std::int64_t batch_tokens;
  std::int64_t max_length;
  std::mutex mutex;
};

Embedder::Embedder(std::string_view model, const EmbedderOptions& options)
    : impl_(std::make_unique<Impl>(*ModelSource::open(model, options.hub), options)) {}

Embedder::~Embedder() = default;
Embedder::Embedder(Embedder&&) noexcept = default;
Embedder& Embedder::operator=(Embedder&&) noexcept = default;

Vectors Embedder::embed(const std::vector<std::string>& texts, const EmbedOptions& options) {
  const EmbeddingModel::Info& info = impl_->model.info();
  if (info.kind != EmbeddingModel::Kind::embedder) {
    fail("embed: this model gives scores rather than vectors; use an embedding model");
  }
  if (options.dimensions < 0 || options.dimensions > info.dimensions) {
    fail("embed: dimensions must be from 1 to {}, or 0 for the model's own, but is {}",
         info.dimensions, options.dimensions);
  }
  Vectors vectors = impl_->run("embed", as_texts(texts, find_prompt(info, options.prompt_name)),
                               options.truncate, options.on_truncated);
  for (std::vector<float>& vector : vectors) {
    vector.resize(options.dimensions > 0 ? options.dimensions : info.default_dimensions);
    if (options.normalize.value_or(info.normalizes)) normalize_length(vector);
  }
  return vectors;
}

Vectors Embedder::classify(const std::vector<std::string>& texts, const ScoreOptions& options) {
  return impl_->classify(as_texts(texts), options);
}

Vectors Embedder::classify_pairs(const std::vector<TextPair>& pairs, const ScoreOptions& options) {
  std::vector<Text> texts;
  texts.reserve(pairs.size());
  for (const TextPair& pair : pairs) texts.push_back({pair.first, pair.second});
  return impl_->classify(std::move(texts), options);
}

std::vector<RankedText> Embedder::rerank(std::string_view query,
                                         const std::vector<std::string>& texts,
                                         const ScoreOptions& options) {
  if (labels().size() > 1) {
    fail("rerank: this model has {} labels; use a reranker, which has one", labels().size());
  }
  std::vector<Text> pairs;
  pairs.reserve(texts.size());
  for (const std::string& text : texts) pairs.push_back({query, text});
  // By logit, since the sigmoid rounds high ones alike.
  std::vector<RankedText> ranking;
  for (const std::vector<float>& logit : impl_->logits("rerank", std::move(pairs), options)) {
    ranking.push_back({ranking.size(), logit.front()});
  }
  std::ranges::sort(ranking, {},
                    [](const RankedText& text) { return std::pair(-text.score, text.index); });
  if (!options.raw_scores) {
    for (RankedText& text : ranking) {
      text.score = activated(impl_->model.info().rank_activation, {text.score}).front();
    }
  }
  return ranking;
}

std::int64_t Embedder::dimensions() const { return impl_->model.info().default_dimensions; }
const std::vector<std::string>& Embedder::labels() const { return impl_->model.info().labels; }
std::int64_t Embedder::max_length() const { return impl_->max_length; }

}  // namespace wick
