#include "tasks/gguf_sampling.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/fail.h"
#include "formats/config.h"

namespace wick::gguf {
namespace {

constexpr std::string_view kPrefix = "general.sampling";
constexpr std::string_view kSuppressedKey = "tokenizer.ggml.suppress_tokens";

std::shared_ptr<const TokenRules> read_token_rules(const Metadata& metadata) {
  TokenRules rules;
  for (const std::int64_t id : metadata.integers(kSuppressedKey)) {
    if (std::in_range<TokenId>(id)) rules.suppressed.push_back(static_cast<TokenId>(id));
  }
  return rules.suppressed.empty() ? nullptr : std::make_shared<const TokenRules>(std::move(rules));
}

void write_token_rules(Metadata& metadata, const TokenRules& rules) {
  if (!rules.suppressed.empty()) metadata.set(kSuppressedKey, rules.suppressed);
  if (rules == TokenRules{.suppressed = rules.suppressed}) return;
  warn(
      "GGUF has no keys for begin_suppress_tokens, bad_words_ids, no_repeat_ngram_size, "
      "sequence_bias or a least length, so the file lacks those of them that the model sets");
}

std::vector<std::string> unused_samplers(const Config& keys) {
  std::vector<std::string> unused;
  const auto report = [&](std::string_view name) {
    if (keys.number(name, Config::kAnyNumber, 0) > 0)
      unused.push_back(fmt::format("{}.{}", kPrefix, name));
  };
  report("xtc_probability");
  report("mirostat");
  if (keys.has("penalty_repeat")) report("penalty_last_n");
  return unused;
}

}  // namespace

GenerationConfig read_sampling(const Metadata& metadata, std::vector<TokenId> end_tokens) {
  const Config keys = keys_under(metadata, kPrefix);
  const auto number = [&](std::string_view key, limits::Numbers range, double unset) {
    return static_cast<float>(keys.number(key, range, unset));
  };
  // Converters drop do_sample, and a generation_config.json leaves out a temperature of 1.
  const bool samples = keys.has("top_k") || keys.has("top_p") || keys.has("min_p");
  const std::int64_t top_k = keys.integer("top_k", {-1, std::numeric_limits<int>::max()}, 0);
  const Sampling sampling{.temperature = number("temp", Sampling::kTemperature, samples ? 1 : 0),
                          .top_k = std::max(static_cast<int>(top_k), 0),
                          .top_p = number("top_p", Sampling::kShare, 1),
                          .min_p = number("min_p", Sampling::kShare, 0),
                          .repeat_penalty = number("penalty_repeat", Sampling::kPenalty, 1)};
  return {.end_tokens = std::move(end_tokens),
          .sampling = sampling,
          .stated_temperature =
              samples || keys.has("temp") ? std::optional(sampling.temperature) : std::nullopt,
          .rules = read_token_rules(metadata),
          .unused = unused_samplers(keys)};
}

void write_sampling(Metadata& metadata, const GenerationConfig& config) {
  const Sampling& sampling = config.sampling;
  const auto set = [&](std::string_view key, auto value) {
    metadata.set(fmt::format("{}.{}", kPrefix, key), value);
  };
  const bool filters = sampling.top_k > 0 || sampling.top_p < 1 || sampling.min_p > 0;
  if (sampling.temperature > 0 || filters || config.stated_temperature == 0.0F) {
    set("temp", sampling.temperature);
  }
  if (sampling.top_k > 0) set("top_k", std::int32_t{sampling.top_k});
  if (sampling.top_p < 1) set("top_p", sampling.top_p);
  if (sampling.min_p > 0) set("min_p", sampling.min_p);
  if (sampling.repeat_penalty != 1) set("penalty_repeat", sampling.repeat_penalty);
  if (config.rules) write_token_rules(metadata, *config.rules);
}

}  // namespace wick::gguf
