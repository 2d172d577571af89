#include "text/gguf/import.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "text/gguf/import_pipeline.h"
#include "text/gguf/known_tokens.h"
#include "text/tokenizer/field.h"
#include "text/tokenizer/load.h"

namespace wick {

using namespace tokenization;

std::optional<Tokenizer> import_tokenizer(const gguf::Metadata& metadata) {
  const std::string& source = metadata.source();
  if (const std::optional<std::string_view> json = metadata.text(keys::kOriginal)) {
    return parse_tokenizer(*json, fmt::format("{}: {}", source, keys::kOriginal));
  }
  const std::string_view kind = metadata.text(keys::kModel).value_or(kinds::kAbsent);
  if (kind == kinds::kAbsent || kind == "no_vocab") return std::nullopt;
  return naming(source, [&] { return make_tokenizer(import_pipeline(metadata)); });
}

ChatSettings import_chat_settings(const gguf::Metadata& metadata) {
  ChatSettings settings;
  const auto add_template = [&](const std::string& name, std::string_view key) {
    if (const std::optional<std::string_view> text = metadata.text(key); text && !text->empty()) {
      settings.templates[name] = {std::string(*text),
                                  fmt::format("{}: {}", metadata.source(), escape_controls(key))};
    }
  };
  const std::string prefix = fmt::format("{}.", keys::kTemplate);
  for (const std::string_view key : metadata.keys()) {
    if (key.starts_with(prefix)) add_template(std::string(key.substr(prefix.size())), key);
  }
  add_template("default", keys::kTemplate);

  const std::vector<std::string_view> tokens = token_texts(metadata);
  for (const Role& role : kRoles) {
    const TokenId id = find_role(metadata, role);
    if (id == kNone) continue;
    if (!is_utf8(tokens[id])) fail("{}: the token with id {} is not UTF-8", metadata.source(), id);
    settings.tokens.emplace(role.name, tokens[id]);
  }
  settings.starts_with_bos = adds_bos(metadata);
  return settings;
}

std::vector<TokenId> read_end_tokens(const gguf::Metadata& metadata) {
  const std::vector<std::string_view> tokens = token_texts(metadata);
  const std::int64_t end_id = tokens.empty() ? kMaxTokens : std::ssize(tokens);
  std::set<TokenId> ids;
  const auto add = [&](std::int64_t id) {
    if (id >= 0 && id < end_id) ids.insert(static_cast<TokenId>(id));
  };
  add(find_role(metadata, kEos));
  for (const std::string_view key : kEndKeys) add(metadata.integer(key).value_or(kNone));
  const std::vector<TokenType> types =
      naming(metadata.source(), [&] { return token_types(metadata, tokens); });
  for (std::int64_t id = 0; id < std::ssize(tokens); ++id) {
    if (types[id] != TokenType::kControl) continue;
    if (is_known_end_token(tokens[id]) || tokens[id] == kAmbiguousEndToken) add(id);
  }
  // In a chat that has channels, <|end|> closes only one part of the reply.
  const auto ends_at = [&](std::string_view token) {
    return std::ranges::any_of(ids, [&](TokenId id) { return tokens[id] == token; });
  };
  if (!tokens.empty() && (ends_at("<|return|>") || ends_at("<|flush|>")) &&
      (ends_at("<|call|>") || ends_at("<|calls|>"))) {
    std::erase_if(ids, [&](TokenId id) { return tokens[id] == "<|end|>"; });
  }
  return {ids.begin(), ids.end()};
}

}  // namespace wick
