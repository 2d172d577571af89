#include "server/openai/logprobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "server/generation/wire.h"
#include "text/tokenizer/unicode.h"

namespace wick::server::openai {
namespace {

/// JSON has no infinity, and this is what OpenAI writes for it.
constexpr float kLeastLogprob = -9999;

std::string json_logprob(float logprob) {
  return fmt::format("{}", logprob > kLeastLogprob ? std::min(logprob, 0.0F) : kLeastLogprob);
}

std::string_view bytes_of(std::span<const TokenBytes> tokens, TokenId token) {
  const auto index = static_cast<std::size_t>(token);
  return index < tokens.size() ? std::string_view(tokens[index].bytes) : std::string_view();
}

/// As a JSON string. Tokens that are not text still need names that differ, to serve as keys.
std::string token_name(std::span<const TokenBytes> tokens, TokenId token) {
  const std::string_view bytes = bytes_of(tokens, token);
  if (bytes.empty()) return fmt::format("\"token_id:{}\"", token);
  if (tokenization::is_utf8(bytes)) return json_string(bytes);
  std::string name = "bytes:";
  for (const char byte : bytes) name += fmt::format("\\x{:02x}", byte & 0xFF);
  return json_string(name);
}

std::string chat_members(std::span<const TokenBytes> tokens, const TokenLogprob& entry) {
  std::string bytes;
  for (const char byte : bytes_of(tokens, entry.token)) {
    append_item(bytes, std::to_string(byte & 0xFF));
  }
  return fmt::format(R"("token":{},"logprob":{},"bytes":[{}])", token_name(tokens, entry.token),
                     json_logprob(entry.logprob), bytes);
}

}  // namespace

void ChatLogprobs::add(const Event& event) {
  std::string top;
  for (const TokenLogprob& entry : event.top_logprobs) {
    append_item(top, fmt::format("{{{}}}", chat_members(tokens_, entry)));
  }
  append_item(entries_, fmt::format(R"({{{},"top_logprobs":[{}]}})",
                                    chat_members(tokens_, {event.token, event.logprob}), top));
}

std::string ChatLogprobs::take() {
  return fmt::format(R"({{"content":[{}],"refusal":null}})", std::exchange(entries_, {}));
}

void CompletionLogprobs::add_scores(const TokenLogprob& own,
                                    std::span<const TokenLogprob> likeliest) {
  std::string top;
  std::set<std::string> keys;
  const auto list = [&](const TokenLogprob& entry) {
    const auto [key, is_new] = keys.insert(token_name(tokens_, entry.token));
    if (is_new) append_item(top, *key + ':' + json_logprob(entry.logprob));
  };
  std::ranges::for_each(likeliest, list);
  list(own);

  append_item(names_, token_name(tokens_, own.token));
  append_item(logprobs_, json_logprob(own.logprob));
  append_item(alternatives_, '{' + top + '}');
}

void CompletionLogprobs::add_prompt(TokenId first, std::span<const ScoredToken> others,
                                    std::string_view text) {
  const auto pass = [&](TokenId token) {
    append_item(offsets_, std::to_string(characters_));
    std::string_view bytes = bytes_of(tokens_, token);
    // The tokenizer may have added the token, or its space.
    if (!text.starts_with(bytes)) {
      if (tokens_[token].special) return;
      if (bytes.starts_with(' ')) bytes.remove_prefix(1);
    }
    const std::string_view own = text.substr(0, bytes.size());
    characters_ += tokenization::count_chars(own);
    text.remove_prefix(own.size());
  };
  names_ = token_name(tokens_, first);
  logprobs_ = alternatives_ = "null";
  pass(first);
  for (const auto& [own, likeliest] : others) {
    add_scores(own, likeliest);
    pass(own.token);
  }
  characters_ += tokenization::count_chars(text);
}

void CompletionLogprobs::add(const Event& event, std::string_view text) {
  add_scores({event.token, event.logprob}, event.top_logprobs);
  const std::string_view bytes = bytes_of(tokens_, event.token);
  if (characters_ == 0) may_drop_space_ = bytes.starts_with(' ');
  const bool drops_space = !text.empty() && std::exchange(may_drop_space_, false) && text[0] != ' ';
  append_item(offsets_, std::to_string(characters_ - (drops_space && characters_ > 0 ? 1 : 0)));
  characters_ += tokenization::count_chars(bytes) - (drops_space ? 1 : 0);
}

std::string CompletionLogprobs::take() {
  return fmt::format(
      R"({{"tokens":[{}],"token_logprobs":[{}],"top_logprobs":[{}],"text_offset":[{}]}})",
      std::exchange(names_, {}), std::exchange(logprobs_, {}), std::exchange(alternatives_, {}),
      std::exchange(offsets_, {}));
}

}  // namespace wick::server::openai
