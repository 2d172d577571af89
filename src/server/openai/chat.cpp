#include <fmt/core.h>

#include "server/openai/chat_request.h"
#include "server/openai/handlers.h"
#include "server/openai/reply_constraint.h"
#include "server/openai/responder.h"
#include "text/conversation.h"

namespace wick::server::openai {
namespace {

constexpr ResponseKind kChatKind{"chatcmpl-", "chat.completion", "chat.completion.chunk"};
/// Llama 3 may end a call with this, in place of the end of its turn.
constexpr std::string_view kEndOfMessage = "<|eom_id|>";

ChatPrompt prompt_for(const ServedModel& model, const ChatRequest& request) {
  const ChatTemplate& chat_template = model.chat_template("messages");
  try {
    return make_prompt(chat_template, model.tokenizer("messages"),
                       Conversation(request.conversation));
  } catch (const Error& error) {
    throw ApiError(
        400,
        fmt::format("the chat template refuses these messages: {}", without_folders(error.what())),
        "messages", "invalid_value");
  }
}

/// Null if the reply may call nothing.
std::shared_ptr<const CallRules> call_rules(const Dialect& dialect, const ChatRequest& request) {
  if (request.tools.empty()) return nullptr;
  if (!dialect.calls && !request.must_call) {
    throw ApiError(400,
                   "tools is not supported for this model, whose chat template asks for neither "
                   "Hermes nor Llama 3 calls, unless tool_choice is \"required\" or names one",
                   "tools", "unsupported_parameter");
  }
  // Any model can be held to bare JSON.
  CallRules rules{.syntax = dialect.calls.value_or(kLlamaCalls), .single = !request.parallel_calls};
  for (const Tool& tool : request.tools) rules.names.insert(tool.name);
  return std::make_shared<const CallRules>(std::move(rules));
}

void add_turn_ends(const TextFiles& text, bool may_call, std::vector<TokenId>& end_tokens) {
  if (const auto end = text.end_of_turn()) end_tokens.push_back(*end);
  if (!may_call) return;
  if (const auto end = text.tokenizer().token_to_id(kEndOfMessage)) end_tokens.push_back(*end);
}

/// The special tokens that the parser has to see, and that decoding would skip.
std::vector<TokenId> special_markers(const Tokenizer& tokenizer, Reasoning reasoning,
                                     const CallRules* calls) {
  std::vector<std::string_view> markers;
  if (reasoning != Reasoning::none) markers = {kThinkOpen, kThinkClose};
  if (calls != nullptr) markers.insert(markers.end(), {calls->syntax.open, calls->syntax.close});
  std::vector<TokenId> ids;
  for (const std::string_view marker : markers) {
    const std::optional<TokenId> id = tokenizer.token_to_id(marker);
    if (id && tokenizer.decode({&*id, 1}, {.skip_special_tokens = true}).empty()) {
      ids.push_back(*id);
    }
  }
  return ids;
}

}  // namespace

void serve_chat(const std::shared_ptr<const ServedModel>& model, const HttpRequest& http,
                const std::shared_ptr<Exchange>& exchange) {
  ChatRequest request(Body(http.body), model->rules());
  ReplyOptions& options = request.options;
  options.set_sender(http);
  const TextFiles& text = model->service().text();

  const ChatPrompt prompt = prompt_for(*model, request);
  model->check_prompt(prompt.ids, "messages");

  const Reasoning reasoning = prompt.reasoning;
  const std::shared_ptr<const CallRules> calls = call_rules(model->dialect(), request);
  if (!options.ignore_eos) add_turn_ends(text, calls != nullptr, options.request.end_tokens);
  options.reasoning = reasoning;
  options.marker_tokens = special_markers(text.tokenizer(), reasoning, calls.get());

  ChatChoice::Options choice{.parser = ReplyParser(reasoning, calls),
                             .is_streamed = options.stream.enabled};
  // Clients parse streamed JSON as it grows, and some fail while it is only white space.
  if (request.is_structured()) choice.parser.skip_space();
  if (options.logprobs) choice.logprobs.emplace(model->tokens());

  const ReplyConstraints constraints(model, request, reasoning, calls);
  const auto responder = std::make_shared<Responder>(exchange, kChatKind, model, options);
  for (std::int64_t i = 0; i < options.choices_per_prompt; ++i) {
    responder->add(prompt.ids, std::make_unique<ChatChoice>(choice), constraints.make());
  }
  responder->start();
}

}  // namespace wick::server::openai
