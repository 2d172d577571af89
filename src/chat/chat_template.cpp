#include "chat/chat_template.h"

#include <map>

#include "chat/call_syntax.h"
#include "chat/encoding.h"
#include "chat/fitting.h"
#include "chat/tool_telling.h"
#include "core/fail.h"
#include "text/gguf/import.h"

namespace wick {
namespace {

/// Null if the model does not reason.
const ReasoningSyntax* find_reasoning_syntax(const ProbedTemplate& chat_template,
                                             const Tokenizer& tokenizer) {
  const std::string_view sample = chat_template.reasoning_sample();
  for (const ReasoningSyntax* syntax : kReasoningSyntaxes) {
    if (sample.find(syntax->markers().front()) != std::string_view::npos) return syntax;
  }
  // Many templates leave out the reasoning of earlier turns, but none leaves out its headers.
  for (const ReasoningSyntax* syntax : kReasoningSyntaxes) {
    if (!syntax->has_channels() && tokenizer.token_to_id(syntax->close)) return syntax;
  }
  return nullptr;
}

}  // namespace

struct ChatTemplateImpl {
  std::string model;
  std::map<std::string, ProbedTemplate> templates;
  /// Empty, or what has to start every prompt.
  std::string start_token;

  static ChatTemplate wrap(std::shared_ptr<const ChatTemplateImpl> impl) {
    return ChatTemplate(std::move(impl));
  }
  static const ChatTemplateImpl& of(const ChatTemplate& chat) { return *chat.impl_; }

  const ProbedTemplate& choose(bool has_tools) const {
    auto found = has_tools ? templates.find("tool_use") : templates.end();
    if (found == templates.end()) found = templates.find("default");
    if (found == templates.end()) {
      fail("{}: none of its chat templates is named \"default\"; save one as chat_template.jinja",
           escape_controls(model));
    }
    return found->second;
  }

  /// The start token, unless the template has written it.
  std::string missing_start(const jinja::TracedText& prompt) const {
    const std::string_view start = std::string_view(prompt.bytes()).substr(0, start_token.size());
    return start == start_token && prompt.origin_of(start) == jinja::Origin::model ? ""
                                                                                   : start_token;
  }

  std::string render(const Conversation& conversation) const {
    const jinja::TracedText prompt = render_fitted(choose(conversation.has_tools), conversation);
    return missing_start(prompt) + prompt.bytes();
  }
};

std::optional<ChatTemplate> load_chat_template(ModelSource& source,
                                               const std::filesystem::path& replacement) {
  const gguf::Metadata* embedded = source.gguf_metadata();
  ChatSettings settings =
      embedded != nullptr ? import_chat_settings(*embedded) : read_chat_settings(source);
  if (!replacement.empty()) settings.templates = {{"default", read_template_file(replacement)}};
  if (settings.templates.empty()) return std::nullopt;
  auto impl = std::make_shared<ChatTemplateImpl>();
  impl->model = source.name();
  for (auto& [name, text] : settings.templates) {
    impl->templates.try_emplace(name, std::move(text), settings.tokens);
  }
  if (settings.starts_with_bos) impl->start_token = settings.tokens["bos_token"];
  return ChatTemplateImpl::wrap(std::move(impl));
}

ChatTemplate require_chat_template(ModelSource& source, const std::filesystem::path& replacement) {
  std::optional<ChatTemplate> found = load_chat_template(source, replacement);
  if (!found) {
    const std::string_view place = source.gguf_metadata() != nullptr
                                       ? "tokenizer.chat_template"
                                       : "chat_template.jinja, or one in tokenizer_config.json";
    source.fail_missing(fmt::format("chat template ({})", place),
                        "use its instruct or chat variant, or give it a plain prompt");
  }
  source.keep_gguf_metadata();
  return *std::move(found);
}

ChatPrompt make_prompt(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                       const Conversation& conversation) {
  const ChatTemplateImpl& impl = ChatTemplateImpl::of(chat_template);
  const ProbedTemplate& chosen = impl.choose(conversation.has_tools);
  const jinja::TracedText text = render_fitted(chosen, conversation);
  const std::string start = impl.missing_start(text);

  ChatPrompt prompt{.text = start + text.bytes(), .ids = encode_prompt(text, chosen, tokenizer)};
  if (const auto id = start.empty() ? std::nullopt : tokenizer.token_to_id(start)) {
    prompt.ids.insert(prompt.ids.begin(), *id);
  }
  if (const ReasoningSyntax* syntax = find_reasoning_syntax(chosen, tokenizer)) {
    const std::string begun =
        conversation.continues ? field_of(conversation.messages.back(), "content").text() : "";
    prompt.reasoning =
        begun.empty() ? reasoning_after(prompt.text, *syntax) : reasoning_within(begun, *syntax);
  }
  return prompt;
}

ChatPrompt make_reply_prompt(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                             const Conversation& conversation) {
  const ProbedTemplate& chosen = ChatTemplateImpl::of(chat_template).choose(conversation.has_tools);
  const CallSyntax* syntax =
      conversation.has_tools ? find_call_syntax(chosen.tool_sample(), tokenizer) : nullptr;
  // Many models have Llama's tokens without its training, so only their templates can tell.
  const bool is_told = syntax != nullptr && !syntax->is_bare();
  ChatPrompt prompt = is_told ? make_prompt(chat_template, tokenizer,
                                            with_tools_told(conversation, chosen, *syntax))
                              : make_prompt(chat_template, tokenizer, conversation);
  if (syntax != nullptr && (is_told || chosen.shows_tools())) prompt.calls = syntax;
  return prompt;
}

ChatTemplate::ChatTemplate(std::string_view model, const HubOptions& hub)
    : ChatTemplate(require_chat_template(*ModelSource::open(model, hub))) {}

std::vector<TokenId> ChatTemplate::encode(const Tokenizer& tokenizer,
                                          const std::vector<Message>& messages) const {
  return make_prompt(*this, tokenizer, Conversation(messages)).ids;
}

std::vector<TokenId> ChatTemplate::encode_request(const Tokenizer& tokenizer,
                                                  std::string_view json) const {
  return make_prompt(*this, tokenizer, Conversation(json)).ids;
}

std::string ChatTemplate::render(const std::vector<Message>& messages) const {
  return impl_->render(Conversation(messages));
}

std::string ChatTemplate::render_request(std::string_view json) const {
  return impl_->render(Conversation(json));
}

}  // namespace wick
