#include <fmt/core.h>

#include "chat/conversation.h"
#include "server/openai/chat_request.h"
#include "server/openai/handlers.h"
#include "server/openai/responder.h"

namespace wick::server::openai {
namespace {

constexpr ResponseKind kChatKind{"chatcmpl-", "chat.completion", "chat.completion.chunk"};

ChatPrompt prompt_for(const ServedModel& model, const ChatRequest& request) {
  model.chat_template("messages");
  try {
    return model.service().text().chat_prompt(Conversation(request.conversation));
  } catch (const Error& error) {
    throw ApiError(
        400,
        fmt::format("the chat template refuses these messages: {}", without_folders(error.what())),
        "messages", "invalid_value");
  }
}

ReplyPlan plan_for(const ServedModel& model, const ChatRequest& request, const ChatPrompt& prompt) {
  try {
    return {request, prompt, model.service().text().tables()};
  } catch (const ChatError& error) {
    throw ApiError(400, error.what(), error.path,
                   error.is_unsupported ? "unsupported_parameter" : "invalid_value");
  }
}

}  // namespace

void serve_chat(const std::shared_ptr<const ServedModel>& model, const HttpRequest& http,
                const std::shared_ptr<Exchange>& exchange) {
  ChatRequest request(Body(http.body), model->rules());
  ReplyOptions& options = request.options;
  options.set_sender(http);
  const ChatPrompt prompt = prompt_for(*model, request);
  model->check_prompt(prompt.ids, "messages");
  const ReplyPlan plan = plan_for(*model, request, prompt);

  ChatChoice::Options choice{.reader = plan.reader(), .is_streamed = options.stream.enabled};
  if (options.logprobs) choice.logprobs.emplace(model->tokens());
  const auto responder = std::make_shared<Responder>(exchange, kChatKind, model, options);
  for (std::int64_t i = 0; i < options.choices_per_prompt; ++i) {
    responder->add(prompt.ids, std::make_unique<ChatChoice>(choice))
        .follow(plan, options.ignore_eos);
  }
  responder->start();
}

}  // namespace wick::server::openai
