#include "text/chat_settings.h"

#include "core/fail.h"
#include "core/files.h"
#include "core/utf8.h"
#include "formats/json.h"
#include "text/jinja/budget.h"
#include "text/tokenizer/settings.h"

namespace wick {
namespace {

void add_template_file(NamedTemplates& templates, const std::string& name, ModelSource& source,
                       std::string_view file) {
  if (const auto path = source.find(file)) templates.try_emplace(name, read_template_file(*path));
}

/// `chat_template` is one template, or several by name: as a list, or as an object.
void add_configured_templates(NamedTemplates& templates, const tokenization::SettingsFile& config) {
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

}  // namespace

TemplateSource read_template_file(const std::filesystem::path& path) {
  std::string text(without_byte_order_mark(read_file(path, jinja::kMaxSourceBytes)));
  refuse_lfs_pointer(text, to_string(path));
  return {std::move(text), to_string(path)};
}

ChatSettings read_chat_settings(ModelSource& source) {
  ChatSettings settings;
  const tokenization::Settings tokenizer(source);
  add_template_file(settings.templates, "default", source, "chat_template.jinja");
  if (settings.templates.empty()) {
    add_configured_templates(settings.templates, tokenizer.config);
  } else {
    add_template_file(settings.templates, "tool_use", source,
                      "additional_chat_templates/tool_use.jinja");
  }
  for (const auto& [role, token] : tokenizer.named_tokens(class_of(tokenizer))) {
    settings.tokens[role] = token.content;
  }
  return settings;
}

}  // namespace wick
