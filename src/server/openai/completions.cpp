#include "server/openai/choice_responder.h"
#include "server/openai/completion_request.h"
#include "server/openai/handlers.h"

namespace wick::server::openai {
namespace {

constexpr ResponseKind kCompletionKind{"cmpl-", "text_completion", "text_completion"};

}  // namespace

void serve_completion(const std::shared_ptr<const ServedModel>& model, const HttpRequest& http,
                      const std::shared_ptr<Exchange>& exchange) {
  CompletionRequest request(Body(http.body), model->rules());
  ReplyOptions& options = request.options;
  options.set_sender(http);
  if (!options.stop.empty()) model->tokenizer("stop");
  std::optional<CompletionLogprobs> logprobs;
  if (options.logprobs) logprobs.emplace(model->tokens());

  const auto responder =
      std::make_shared<ChoiceResponder>(exchange, kCompletionKind, model, options);
  for (const CompletionRequest::Prompt& prompt : request.prompts) {
    const std::string* text = std::get_if<std::string>(&prompt);
    const std::vector<TokenId> ids =
        text != nullptr ? model->tokenizer("prompt").encode(*text, {request.add_special_tokens})
                        : std::get<std::vector<TokenId>>(prompt);
    model->check_prompt(ids, "prompt");

    std::string echoed;
    if (request.echo) {
      echoed = text != nullptr
                   ? *text
                   : model->tokenizer("echo").decode(ids, {options.skip_special_tokens});
    }
    for (std::int64_t i = 0; i < options.choices_per_prompt; ++i) {
      responder->add(ids, std::make_unique<CompletionChoice>(echoed, logprobs));
    }
  }
  responder->start();
}

}  // namespace wick::server::openai
