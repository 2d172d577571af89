#include "server/tei/input_rules.h"

#include <algorithm>

#include "core/fail.h"
#include "text/tokenizer/inspection.h"
#include "text/tokenizer/unicode.h"

namespace wick::server::tei {
namespace {

Item with_text_or_ids(Item blank, const Field& input) {
  if (input.json().is_string()) return with_text(std::move(blank), input);
  if (!input.json().is_array()) input.expected("a string or an array of token ids");
  blank.name = input.path();
  blank.ids = input.ids();
  return blank;
}

/// TEI reads ids as the text that they spell. A prompt goes inside the markers, so those are then
/// left out here, and added again.
std::string spell(const Tokenizer& tokenizer, const Item& item) {
  for (const TokenId id : item.ids) {
    if (id < tokenizer.vocab_size()) continue;
    throw ApiError(422, fmt::format("`{}`: the token id {} is outside the vocabulary of {}",
                                    item.name, id, tokenizer.vocab_size()));
  }
  return tokenizer.decode(item.ids,
                          {.skip_special_tokens = item.follows_tei && !item.prompt.empty()});
}

std::string_view first_tokens(const Tokenizer& tokenizer, std::string_view text,
                              std::int64_t count) {
  const std::vector<LocatedToken> tokens =
      locate_tokens(tokenizer, text, {.add_special_tokens = false});
  if (std::ssize(tokens) <= count) return text;
  const auto& range = tokens[static_cast<std::size_t>(count - 1)].range;
  return range ? text.substr(0, range->second) : text;
}

}  // namespace

Item with_text(Item blank, const Field& text) {
  if (text.string().empty()) text.reject_as_empty();
  blank.name = text.path();
  blank.first = text.string();
  return blank;
}

std::vector<Item> texts_or_ids(const Field& inputs, const Item& blank, std::int64_t most) {
  if (!inputs.json().is_array() || inputs.holds_ids()) return {with_text_or_ids(blank, inputs)};
  std::vector<Item> items;
  for (const Field& input : inputs.batch(most)) items.push_back(with_text_or_ids(blank, input));
  return items;
}

std::string_view InputRules::prompt(const Field& options) const {
  const Field name = options["prompt_name"];
  if (!name) return default_prompt;
  if (const auto found = prompts.find(name.string()); found != prompts.end()) return found->second;
  const std::string known =
      listed(prompts, ", ", [](const auto& entry) { return quote(entry.first); });
  name.expected(known.empty() ? "nothing, as the model has no prompts" : "one of " + known);
}

Item InputRules::blank_item(const Field& options) const {
  Item item{.truncate = options["truncate"].boolean_or(auto_truncate)};
  if (const Field direction = options["truncation_direction"]) {
    const std::string& side = direction.string();
    item.truncate_left = side == "Left" || side == "left";
    if (!item.truncate_left && side != "Right" && side != "right") {
      direction.expected(R"("Left" or "Right")");
    }
  }
  return item;
}

std::string_view InputRules::shorten(std::string_view text, const Item& item) const {
  const auto limit = static_cast<std::size_t>(kCharactersPerToken * max_input_length);
  if (text.size() <= limit) return text;
  const std::size_t characters = tokenization::count_chars(text);
  if (characters <= limit) return text;
  if (!item.truncate) {
    throw ApiError(422, fmt::format("`{}` must have at most {} characters. Given: {}", item.name,
                                    limit, characters));
  }
  std::size_t cut = 0;
  for (std::size_t left = item.truncate_left ? characters - limit : limit; left > 0; --left) {
    cut = tokenization::char_at(text, cut).end;
  }
  return item.truncate_left ? text.substr(cut) : text.substr(0, cut);
}

EmbeddingModel::Input InputRules::tokenize(const EmbeddingModel& model, const Item& item) const {
  const bool from_ids = !item.ids.empty();
  const std::string spelt = from_ids ? spell(model.tokenizer(), item) : std::string();
  EmbeddingModel::Text text{.first = shorten(from_ids ? spelt : item.first, item),
                            .prompt = item.prompt};
  if (item.second) text.second = shorten(*item.second, item);

  const EmbeddingModel::Info& info = model.info();
  const std::int64_t limit =
      item.follows_tei ? max_input_length : std::min(max_input_length, info.default_length);
  const bool has_markers = from_ids && item.follows_tei && item.prompt.empty();
  EmbeddingModel::Input input;
  try {
    if (text.second && item.max_second_tokens > 0 && item.max_second_tokens < limit) {
      text.second = first_tokens(model.tokenizer(), *text.second, item.max_second_tokens);
    }
    input = model.prepare(text, {.add_special_tokens = !has_markers,
                                 .max_tokens = item.truncate ? limit : 0,
                                 .truncate_left = item.truncate_left});
  } catch (const Error& error) {
    throw ApiError(422, fmt::format("`{}`: {}", item.name, error.what()), "", "Tokenizer");
  }
  const std::int64_t length = std::ssize(input.tokens.ids);
  if (length == 0) throw ApiError(400, fmt::format("`{}` has no tokens", item.name), "", "Empty");
  if (length > limit) {
    throw ApiError(
        422, fmt::format("`{}` must have at most {} tokens. Given: {}", item.name, limit, length));
  }
  input.pools_first = item.follows_tei && info.tei_pooling != info.pooling;
  return input;
}

}  // namespace wick::server::tei
