#include "engine/token_rules.h"

#include <algorithm>
#include <limits>

namespace wick {
namespace {

constexpr std::int64_t kLargestId = std::numeric_limits<TokenId>::max();
/// It stands for infinity, and stays finite under any penalty.
constexpr double kLargestBias = 1e30;

std::vector<TokenId> read_ids(const Config& json, std::string_view key) {
  std::vector<TokenId> ids;
  for (const std::int64_t id : json.integers(key, {-1, kLargestId})) {
    ids.push_back(static_cast<TokenId>(id));
  }
  return ids;
}

std::vector<TokenRules::Bias> read_biases(const Config& entries) {
  std::vector<TokenRules::Bias> biases;
  for (const std::string& index : entries.keys()) {
    const Config entry = entries.list(index);
    const double value = entry.is_text("1") && entry.text("1", "") == "-Infinity"
                             ? -kLargestBias
                             : entry.number("1", {-kLargestBias, kLargestBias});
    std::vector<TokenId> tokens = read_ids(entry, "0");
    if (!tokens.empty()) biases.push_back({std::move(tokens), static_cast<float>(value)});
  }
  return biases;
}

/// Whether the phrase's last token would complete it after `tokens`.
bool would_complete(std::span<const TokenId> phrase, std::span<const TokenId> tokens) {
  const std::size_t start = phrase.size() - 1;
  return start <= tokens.size() && std::ranges::equal(phrase.first(start), tokens.last(start));
}

/// How many tokens the reply has before an end token may come.
std::int64_t shortest_reply(const TokenRules& rules, std::int64_t prompt_size) {
  return std::max(rules.min_new_tokens, rules.min_length - prompt_size);
}

}  // namespace

TokenRules TokenRules::read(const Config& json, std::span<const TokenId> end_tokens) {
  const auto count = [&](std::string_view key) { return json.integer(key, {-1, kLargestId}, 0); };
  TokenRules rules{.suppressed = read_ids(json, "suppress_tokens"),
                   .suppressed_first = read_ids(json, "begin_suppress_tokens"),
                   .unique_ngrams = count("no_repeat_ngram_size"),
                   .min_new_tokens = count("min_new_tokens"),
                   .min_length = json.has("min_new_tokens") ? 0 : count("min_length"),
                   .biases = read_biases(json.list("sequence_bias"))};
  const Config words = json.list("bad_words_ids");
  for (const std::string& index : words.keys()) {
    std::vector<TokenId> word = read_ids(words, index);
    if (word.size() > 1) {
      rules.bad_words.push_back(std::move(word));
    } else if (word.size() == 1 && std::ranges::count(end_tokens, word[0]) == 0) {
      rules.suppressed.push_back(word[0]);
    }
  }
  return rules;
}

bool TokenRules::looks_back() const {
  return unique_ngrams > 0 || !bad_words.empty() || biases_look_back();
}

bool TokenRules::bans_change_at(const Position& position) const {
  return unique_ngrams > 0 || !bad_words.empty() || position.drawn == 1 ||
         position.drawn == shortest_reply(*this, position.prompt_size);
}

bool TokenRules::biases_look_back() const {
  return std::ranges::any_of(biases, [](const Bias& bias) { return bias.tokens.size() > 1; });
}

std::vector<TokenId> TokenRules::banned_at(const Position& position,
                                           std::span<const TokenId> end_tokens) const {
  std::vector<TokenId> banned = suppressed;
  const auto ban = [&](std::span<const TokenId> ids) {
    banned.insert(banned.end(), ids.begin(), ids.end());
  };
  if (position.drawn == 0) ban(suppressed_first);
  if (position.drawn < shortest_reply(*this, position.prompt_size)) ban(end_tokens);

  const std::span tokens = position.tokens;
  const auto forbid = [&](std::span<const TokenId> phrase) {
    if (would_complete(phrase, tokens)) banned.push_back(phrase.back());
  };
  for (const std::vector<TokenId>& word : bad_words) forbid(word);
  for (std::int64_t end = unique_ngrams; end > 0 && end <= std::ssize(tokens); ++end) {
    forbid(tokens.first(end).last(unique_ngrams));
  }
  return banned;
}

void TokenRules::add_biases(const Position& position, std::span<float> logits) const {
  for (const auto& [tokens, value] : biases) {
    const TokenId last = tokens.back();
    if (last >= 0 && last < std::ssize(logits) && would_complete(tokens, position.tokens)) {
      logits[last] += value;
    }
  }
}

}  // namespace wick
