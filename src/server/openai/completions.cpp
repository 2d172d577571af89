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
  if (options.request.scores_prompt && model->service().prompt_use().is_source()) {
    throw ApiError(400,
                   "echo with logprobs is not supported here: an encoder reads the prompt, and "
                   "predicts none of it",
                   "echo", "unsupported_parameter");
  }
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

    Echo echo{.is_all = options.request.max_tokens == 0};
    if (options.request.scores_prompt) echo.first_scored = ids.front();
    // Ids can be scored without a tokenizer.
    if (request.echo && !(echo.first_scored && model->tokens().empty())) {
      echo.text = text != nullptr
                      ? *text
                      : model->tokenizer("echo").decode(ids, {options.skip_special_tokens});
    }
    for (std::int64_t i = 0; i < options.choices_per_prompt; ++i) {
      responder->add(ids, std::make_unique<CompletionChoice>(echo, logprobs));
    }
  }
  responder->start();
}

}  // namespace wick::server::openai
