#include "text/chat_settings.h"

#include "core/fail.h"
#include "core/files.h"
#include "formats/json.h"
#include "text/jinja/budget.h"

namespace wick {
namespace {

/// A model's JSON file, or an empty object in its place.
struct Settings {
  Settings(ModelSource& source, std::string_view file) {
    const std::optional<std::filesystem::path> path = source.find(file);
    if (!path) return;
    origin = to_string(*path);
    json = read_json(*path);
    if (!json.is_object()) fail("{}: expected a JSON object, found {}", origin, json.type_name());
  }

  std::string origin;
  Json json = Json::object();
};

void add_template_file(NamedTemplates& templates, const std::string& name, ModelSource& source,
                       std::string_view file) {
  const std::optional<std::filesystem::path> path = source.find(file);
  if (!path) return;
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text = read_file(*path, jinja::kMaxSourceBytes);
  refuse_lfs_pointer(text, to_string(*path));
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  templates.try_emplace(name, TemplateSource{std::move(text), to_string(*path)});
}

/// `chat_template` is one template, or several by name: as a list, or as an object.
void add_configured_templates(NamedTemplates& templates, const Settings& config) {
  const auto add = [&](const Json& name, const Json& source) {
    if (!name.is_string() || !source.is_string()) {
      fail("{}: chat_template must be a string, or a list of objects with a name and a template",
           config.origin);
    }
    templates.try_emplace(
        name.get<std::string>(),
        TemplateSource{source.get<std::string>(), config.origin + ": chat_template"});
  };
  const Json setting = config.json.value("chat_template", Json());
  if (setting.is_array()) {
    for (const Json& entry : setting) {
      const Json fields = entry.is_object() ? entry : Json::object();
      add(fields.value("name", Json()), fields.value("template", Json()));
    }
  } else if (setting.is_object()) {
    for (const auto& entry : setting.items()) add(entry.key(), entry.value());
  } else if (!setting.is_null()) {
    add("default", setting);
  }
}

/// A token is a string, or an object with its `content`.
void add_token(NamedTokens& tokens, const std::string& name, const Json& token) {
  const Json text = token.is_object() ? token.value("content", Json()) : token;
  if (text.is_string()) tokens[name] = text.get<std::string>();
}

void add_special_tokens(NamedTokens& tokens, const Json& settings) {
  for (const auto& entry : settings.items()) {
    if (entry.key().ends_with("_token")) add_token(tokens, entry.key(), entry.value());
  }
  if (const Json extra = settings.value("extra_special_tokens", Json()); extra.is_object()) {
    for (const auto& entry : extra.items()) add_token(tokens, entry.key(), entry.value());
  }
}

}  // namespace

ChatSettings read_chat_settings(ModelSource& source) {
  ChatSettings settings;
  const Settings config(source, "tokenizer_config.json");
  add_template_file(settings.templates, "default", source, "chat_template.jinja");
  if (settings.templates.empty()) {
    add_configured_templates(settings.templates, config);
  } else {
    add_template_file(settings.templates, "tool_use", source,
                      "additional_chat_templates/tool_use.jinja");
  }
  add_special_tokens(settings.tokens, config.json);
  // Older models keep their tokens in a file of their own, and transformers knows them by this.
  if (!config.json.contains("added_tokens_decoder")) {
    add_special_tokens(settings.tokens, Settings(source, "special_tokens_map.json").json);
  }
  return settings;
}

}  // namespace wick
