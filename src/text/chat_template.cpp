#include "text/chat_template.h"

#include <exception>
#include <map>
#include <mutex>

#include "core/fail.h"
#include "text/chat_settings.h"
#include "text/conversation.h"
#include "text/gguf/import.h"
#include "text/jinja/template.h"

namespace wick {
namespace {

/// A template that is parsed when it is first needed.
class LazyTemplate {
 public:
  explicit LazyTemplate(TemplateSource source) : source_(std::move(source)) {}

  const jinja::Template& get() const {
    const std::lock_guard lock(mutex_);
    if (!parsed_) parsed_.emplace(source_.text, source_.origin);
    return *parsed_;
  }

 private:
  TemplateSource source_;
  mutable std::mutex mutex_;
  mutable std::optional<jinja::Template> parsed_;
};

}  // namespace

struct ChatTemplateImpl {
  std::string model;
  std::map<std::string, LazyTemplate> templates;
  jinja::Entries special_tokens;

  static ChatTemplate wrap(std::shared_ptr<const ChatTemplateImpl> impl) {
    return ChatTemplate(std::move(impl));
  }

  static const ChatTemplateImpl& of(const ChatTemplate& chat) { return *chat.impl_; }

  const jinja::Template& choose(bool has_tools) const {
    auto found = has_tools ? templates.find("tool_use") : templates.end();
    if (found == templates.end()) found = templates.find("default");
    if (found == templates.end()) {
      fail("{}: none of its chat templates is named \"default\"; save one as chat_template.jinja",
           escape_controls(model));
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
  const gguf::Metadata* embedded = source.gguf_metadata();
  ChatSettings settings =
      embedded != nullptr ? import_chat_settings(*embedded) : read_chat_settings(source);
  if (settings.templates.empty()) return std::nullopt;
  auto impl = std::make_shared<ChatTemplateImpl>();
  impl->model = source.name();
  for (auto& [name, text] : settings.templates) impl->templates.try_emplace(name, std::move(text));
  for (auto& [name, token] : settings.tokens) {
    impl->special_tokens.emplace_back(name, std::move(token));
  }
  return ChatTemplateImpl::wrap(std::move(impl));
}

ChatTemplate require_chat_template(ModelSource& source) {
  std::optional<ChatTemplate> found = load_chat_template(source);
  if (!found) {
    const std::string_view place = source.gguf_metadata() != nullptr
                                       ? "tokenizer.chat_template"
                                       : "chat_template.jinja, or one in tokenizer_config.json";
    source.fail_missing(fmt::format("chat template ({})", place),
                        "use its instruct or chat variant, or give it a plain prompt");
  }
  return *std::move(found);
}

ChatPrompt make_prompt(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                       const Conversation& conversation) {
  ChatPrompt prompt{.text = ChatTemplateImpl::of(chat_template).render(conversation)};
  prompt.ids = tokenizer.encode(prompt.text, {.add_special_tokens = false});
  if (tokenizer.token_to_id(kThinkClose)) prompt.reasoning = reasoning_after(prompt.text);
  return prompt;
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
