#include "text/chat_template.h"

#include <exception>
#include <map>
#include <mutex>

#include "core/fail.h"
#include "core/files.h"
#include "formats/json.h"
#include "text/conversation.h"
#include "text/jinja/budget.h"
#include "text/jinja/template.h"

namespace wick {
namespace {

/// A template that is parsed when it is first needed.
class LazyTemplate {
 public:
  LazyTemplate(std::string source, std::string origin)
      : source_(std::move(source)), origin_(std::move(origin)) {}

  const jinja::Template& get() const {
    const std::lock_guard lock(mutex_);
    if (!parsed_) parsed_.emplace(source_, origin_);
    return *parsed_;
  }

 private:
  std::string source_;
  std::string origin_;
  mutable std::mutex mutex_;
  mutable std::optional<jinja::Template> parsed_;
};

using NamedTemplates = std::map<std::string, LazyTemplate>;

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
  templates.try_emplace(name, std::move(text), to_string(*path));
}

/// `chat_template` is one template, or several by name: as a list, or as an object.
void add_configured_templates(NamedTemplates& templates, const Settings& config) {
  const auto add = [&](const Json& name, const Json& source) {
    if (!name.is_string() || !source.is_string()) {
      fail("{}: chat_template must be a string, or a list of objects with a name and a template",
           config.origin);
    }
    templates.try_emplace(name.get<std::string>(), source.get<std::string>(),
                          config.origin + ": chat_template");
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
void add_token(jinja::Entries& tokens, const std::string& name, const Json& token) {
  const Json text = token.is_object() ? token.value("content", Json()) : token;
  if (text.is_string()) tokens.emplace_back(name, text.get<std::string>());
}

void add_special_tokens(jinja::Entries& tokens, const Json& settings) {
  for (const auto& entry : settings.items()) {
    if (entry.key().ends_with("_token")) add_token(tokens, entry.key(), entry.value());
  }
  if (const Json extra = settings.value("extra_special_tokens", Json()); extra.is_object()) {
    for (const auto& entry : extra.items()) add_token(tokens, entry.key(), entry.value());
  }
}

}  // namespace

struct ChatTemplateImpl {
  std::string model;
  NamedTemplates templates;
  jinja::Entries special_tokens;

  static ChatTemplate wrap(std::shared_ptr<const ChatTemplateImpl> impl) {
    return ChatTemplate(std::move(impl));
  }

  const jinja::Template& choose(bool has_tools) const {
    auto found = has_tools ? templates.find("tool_use") : templates.end();
    if (found == templates.end()) found = templates.find("default");
    if (found == templates.end()) {
      fail("{}: none of its chat templates is named \"default\"; save one as chat_template.jinja",
           quote(model));
    }
    return found->second.get();
  }

  std::string render(const Conversation& conversation) const {
    const jinja::Template& chosen = choose(conversation.has_tools);
    // Of two variables with one name, the later counts.
    jinja::Entries variables = special_tokens;
    variables.insert(variables.end(), conversation.variables.begin(), conversation.variables.end());
    variables.emplace_back("messages", jinja::Value());

    std::exception_ptr first_error;
    for (const jinja::Value& messages : conversation.spellings) {
      variables.back().second = messages;
      try {
        return chosen.render(variables);
      } catch (const Error&) {
        if (!first_error) first_error = std::current_exception();
      }
    }
    std::rethrow_exception(first_error);
  }
};

std::optional<ChatTemplate> load_chat_template(ModelSource& source) {
  auto impl = std::make_shared<ChatTemplateImpl>();
  impl->model = source.name();
  const Settings config(source, "tokenizer_config.json");
  add_template_file(impl->templates, "default", source, "chat_template.jinja");
  if (impl->templates.empty()) {
    add_configured_templates(impl->templates, config);
  } else {
    add_template_file(impl->templates, "tool_use", source,
                      "additional_chat_templates/tool_use.jinja");
  }
  if (impl->templates.empty()) return std::nullopt;

  add_special_tokens(impl->special_tokens, config.json);
  // Older models keep their tokens in a file of their own, and transformers knows them by this.
  if (!config.json.contains("added_tokens_decoder")) {
    add_special_tokens(impl->special_tokens, Settings(source, "special_tokens_map.json").json);
  }
  return ChatTemplateImpl::wrap(std::move(impl));
}

ChatTemplate require_chat_template(ModelSource& source) {
  std::optional<ChatTemplate> found = load_chat_template(source);
  if (!found) {
    source.fail_missing("chat template (chat_template.jinja, or one in tokenizer_config.json)",
                        "use its instruct or chat variant, or give it a plain prompt");
  }
  return *std::move(found);
}

ChatTemplate::ChatTemplate(std::string_view model, const HubOptions& hub)
    : ChatTemplate(require_chat_template(*ModelSource::open(model, hub))) {}

std::string ChatTemplate::render(const std::vector<Message>& messages) const {
  return impl_->render(Conversation(messages));
}

std::string ChatTemplate::render_request(std::string_view json) const {
  return impl_->render(Conversation(json));
}

}  // namespace wick
