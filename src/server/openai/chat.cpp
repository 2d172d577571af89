#include "server/openai/chat_fields.h"
#include "server/openai/choice_responder.h"
#include "server/openai/handlers.h"

namespace wick::server::openai {
namespace {

constexpr ResponseKind kChatKind{"chatcmpl-", "chat.completion", "chat.completion.chunk"};

}  // namespace

void serve_chat(const std::shared_ptr<const ServedModel>& model, const HttpRequest& http,
                const std::shared_ptr<Exchange>& exchange) {
  ChatRequest request = read_chat(Body(http.body), model->rules());
  ReplyOptions& options = request.options;
  options.set_sender(http);
  const ChatPrompt prompt = request.prompt(*model);
  const ReplyPlan plan = request.plan(*model, prompt);

  ChatChoice::Options choice{.reader = plan.reader(), .is_streamed = options.stream.enabled};
  if (options.logprobs) choice.logprobs.emplace(model->tokens());
  const auto responder = std::make_shared<ChoiceResponder>(exchange, kChatKind, model, options);
  for (std::int64_t i = 0; i < options.choices_per_prompt; ++i) {
    responder->add(prompt.ids, std::make_unique<ChatChoice>(choice))
        .follow(plan, options.ignore_eos);
  }
  responder->start();
}

}  // namespace wick::server::openai
