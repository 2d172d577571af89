#include "text/tokenizer/settings.h"

#include <algorithm>
#include <charconv>

#include "core/fail.h"
#include "core/files.h"
#include "text/tokenizer/bounds.h"
#include "text/tokenizer/document.h"
#include "text/tokenizer/field.h"

namespace wick::tokenization {
namespace {

/// A string, or an object with its `content` and flags.
AddedToken read_special_token(const Field& field) {
  if (!field.json().is_object()) return {.content = field.string(), .special = true};
  AddedToken token = read_added_token(field);
  token.special = true;
  token.normalized = field["normalized"].boolean_or(false);
  return token;
}

void read_named_tokens(const Field& object, std::string_view suffix, Settings& settings) {
  for (const auto& [name, value] : object.members()) {
    if (!name.ends_with(suffix)) continue;
    if (!value) {
      settings.stated_tokens[name] = std::nullopt;
    } else if (value.json().is_string() || value.json().is_object()) {  // add_bos_token is neither.
      settings.stated_tokens[name] = read_special_token(value);
    }
  }
}

void read_extra_tokens(const Field& list, Settings& settings) {
  if (!settings.extra_tokens) settings.extra_tokens.emplace();
  for (const Field& item : list.items()) settings.extra_tokens->push_back(read_special_token(item));
}

/// tokenizer_config.json and special_tokens_map.json have these keys in common.
void read_special_tokens(const Field& root, Settings& settings) {
  read_named_tokens(root, "_token", settings);
  const Field extra = root["extra_special_tokens"];
  if (extra.json().is_object()) read_named_tokens(extra, "", settings);
  if (extra.json().is_array() && !extra.items().empty()) read_extra_tokens(extra, settings);
  const Field older_name = root["additional_special_tokens"];
  if (older_name && !settings.extra_tokens) read_extra_tokens(older_name, settings);
}

void read_tokens_by_id(const Field& table, Settings& settings) {
  for (const auto& [key, entry] : table.members()) {
    TokenId id = kNone;
    const char* end = key.data() + key.size();
    if (std::from_chars(key.data(), end, id).ptr != end || id < 0 || id >= kMaxTokens) {
      entry.refuse(fmt::format("the key must be an id from 0 to {}", kMaxTokens - 1));
    }
    settings.numbered_tokens[id] = read_added_token(entry);
  }
}

void read_ids_by_token(const Field& table, Settings& settings) {
  for (const auto& [content, id] : table.members()) {
    const auto is_it = [&text = content](const AddedToken& token) { return token.content == text; };
    const auto names_it = [&](const auto& role) { return role.second && is_it(*role.second); };
    const bool special =
        std::ranges::any_of(settings.stated_tokens, names_it) ||
        (settings.extra_tokens && std::ranges::any_of(*settings.extra_tokens, is_it));
    settings.numbered_tokens[static_cast<TokenId>(id.count(kMaxTokens - 1))] = {
        .content = content, .special = special, .normalized = !special};
  }
}

template <typename Read>
auto read_in(const SettingsFile& file, Read read) {
  return naming(file.origin, [&] { return read(Field(file.json)); });
}

/// Many byte-level tokenizers name Llama's class, whose tokens they lack.
bool only_borrows_llamas_class(const Settings& settings) {
  return settings.class_name == "LlamaTokenizer" && !settings.stated_tokens.contains("bos_token") &&
         settings.file && settings.file->format == VocabularyFormat::kTokenizerJson &&
         read_file(settings.file->path, kMaxJsonFileBytes).find("ByteLevel\"") != std::string::npos;
}

}  // namespace

SettingsFile::SettingsFile(ModelSource& source, const std::string& name) {
  const std::optional<std::filesystem::path> path = source.find(name);
  if (!path) return;
  origin = to_string(*path);
  json = read_json(*path);
  if (!json.is_object()) fail("{}: expected a JSON object, found {}", origin, json.type_name());
}

bool SettingsFile::flag(std::string_view key, bool fallback) const {
  return read_in(*this, [&](const Field& root) { return root[key].boolean_or(fallback); });
}

std::string SettingsFile::text(std::string_view key) const {
  return read_in(*this, [&](const Field& root) { return root[key].string_or(""); });
}

Settings::Settings(ModelSource& source, const std::string& folder)
    : config(source, folder + "tokenizer_config.json"), file(find_vocabulary(source, folder)) {
  read_in(config, [&](const Field& root) { read_special_tokens(root, *this); });
  if (const Field table = Field(config.json)["added_tokens_decoder"]) {
    naming(config.origin, [&] { read_tokens_by_id(table, *this); });
  } else {  // Older models keep their tokens in two files of their own.
    yields_to_tokenizer_json = true;
    read_in(SettingsFile(source, folder + "special_tokens_map.json"),
            [&](const Field& root) { read_special_tokens(root, *this); });
    read_in(SettingsFile(source, folder + "added_tokens.json"),
            [&](const Field& root) { read_ids_by_token(root, *this); });
  }

  const SettingsFile model(source, folder + "config.json");
  std::string declared = config.text("tokenizer_class");
  if (declared.empty()) declared = model.text("tokenizer_class");
  class_name = choose_class_name(declared, model.text("model_type"));
  if (only_borrows_llamas_class(*this)) class_name.clear();
}

std::map<std::string, AddedToken> Settings::named_tokens(const TokenizerClass& kind) const {
  std::map<std::string, AddedToken> tokens;
  for (const auto& [role, content] : kind.tokens) {
    if (!stated_tokens.contains(role)) tokens[role] = {.content = content, .special = true};
  }
  for (const auto& [role, token] : stated_tokens) {
    if (token) tokens[role] = *token;
  }
  return tokens;
}

}  // namespace wick::tokenization
