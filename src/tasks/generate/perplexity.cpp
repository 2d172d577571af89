#include "tasks/generate/perplexity.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "engine/cache_plan.h"
#include "engine/offload.h"
#include "tasks/generate/generator_loader.h"
#include "wick/ops.h"

namespace wick {
namespace {

/// How many rows of logits exist at a time.
constexpr std::int64_t kLogitRows = 128;

std::int64_t chunk_length(std::int64_t wanted, std::int64_t limit) {
  const std::int64_t length =
      wanted > 0 ? wanted : std::min(PerplexityOptions::kUsualContext, limit);
  if (length < PerplexityOptions::kMinContext || length > limit) {
    fail("perplexity: the context must be from {} to the model's {} tokens, but is {}",
         PerplexityOptions::kMinContext, limit, length);
  }
  return length;
}

/// If the tokenizer starts a text with a marker, each chunk has it in place of its first token.
std::vector<std::vector<TokenId>> cut_into_chunks(const Tokenizer& tokenizer, std::string_view text,
                                                  std::int64_t length) {
  const std::vector<TokenId> ids = tokenizer.encode(text);
  if (std::ssize(ids) < length) {
    fail("perplexity: the text has {} tokens, but a chunk takes {}; use more, or a smaller context",
         ids.size(), length);
  }
  const std::vector<TokenId> markers = tokenizer.encode("");
  const bool marked = !markers.empty() && markers.front() == ids.front();
  std::vector<std::vector<TokenId>> chunks;
  for (auto first = ids.begin(); ids.end() - first >= length; first += length) {
    chunks.emplace_back(first, first + length);
    if (marked) chunks.back().front() = ids.front();
  }
  return chunks;
}

void check_tokens(const std::vector<TokenId>& chunk, std::int64_t vocabulary) {
  if (const TokenId last = std::ranges::max(chunk); last >= vocabulary) {
    fail("perplexity: the text has token {}, but the model has only {}; use its own tokenizer",
         last, vocabulary);
  }
}

/// The log-probabilities of the tokens that follow each position in the chunk's second half.
std::vector<float> score(const LoadedModel& model, const std::vector<TokenId>& chunk,
                         Device device) {
  const Tensor output = model.forward(Batch::pack({&chunk, 1}, device));
  const std::int64_t end = std::ssize(chunk) - 1;
  std::vector<float> scores;
  for (std::int64_t first = std::ssize(chunk) / 2; first < end; first += kLogitRows) {
    const std::int64_t rows = std::min(kLogitRows, end - first);
    const Tensor all = log_softmax(model.logits(output.narrow(0, first, rows)), -1);
    std::vector<std::int64_t> places(rows);
    for (std::int64_t i = 0; i < rows; ++i) places[i] = i * all.size(1) + chunk[first + i + 1];
    const Tensor chosen = index_select(all.view({-1}), 0, Tensor::from(places, {rows}, device));
    for (const float value : chosen.to_vector<float>()) scores.push_back(value);
  }
  return scores;
}

/// Throws unless memory holds the model and a whole chunk's temporaries.
Weights fitted_for_chunks(GeneratorLoader& loader, std::int64_t length) {
  const ModelBuilder& build = loader.config().build;
  const Weights whole = loader.open_weights();
  const EngineOptions options{
      .context = length,
      .chunk = length,
      .spare_memory = EngineOptions::from({}, whole.device()).spare_memory +
                      2 * kLogitRows * Footprint::of(build, whole).logit_bytes};
  Weights weights = fitted_to_device(build, whole, options, loader.options().gpu_memory);
  plan_cache(Footprint::of(build, weights), length, options, memory_before(weights));
  return weights;
}

}  // namespace

PerplexityResult perplexity(std::string_view model, std::string_view text,
                            const PerplexityOptions& options) {
  GeneratorLoader loader(model, options.generator);
  const ModelConfig& config = loader.config();
  config.require_decoder_only("perplexity");
  const std::int64_t length = chunk_length(options.generator.context, config.context);
  const auto chunks = cut_into_chunks(loader.text().tokenizer(), text, length);
  for (const auto& chunk : chunks) check_tokens(chunk, config.vocabulary);

  const Weights weights = fitted_for_chunks(loader, length);
  const LoadedModel loaded(config.build, weights);

  PerplexityResult result{.context = length};
  const auto report = [&] {
    if (options.on_progress) options.on_progress(result.chunks, std::ssize(chunks));
  };
  double sum = 0;
  double squares = 0;
  report();
  for (const auto& chunk : chunks) {
    for (const double logprob : score(loaded, chunk, weights.device())) {
      sum += logprob;
      squares += logprob * logprob;
      ++result.scored_tokens;
    }
    if (!std::isfinite(sum)) {
      fail("perplexity: the model's logits are not finite; check its weights, or use dtype f32");
    }
    ++result.chunks;
    report();
  }
  const auto count = static_cast<double>(result.scored_tokens);
  const double mean = sum / count;
  const double variance = std::max(squares / count - mean * mean, 0.0);
  result.perplexity = std::exp(-mean);
  result.uncertainty = result.perplexity * std::sqrt(variance / std::max(count - 1, 1.0));
  return result;
}

}  // namespace wick
