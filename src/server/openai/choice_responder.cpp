#include "server/openai/choice_responder.h"

#include <fmt/core.h>

#include <utility>

#include "server/generation/wire.h"
#include "server/openai/errors.h"

namespace wick::server::openai {
namespace {

std::string as_event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

}  // namespace

ChoiceResponder::ChoiceResponder(std::shared_ptr<Exchange> exchange, const ResponseKind& kind,
                                 std::shared_ptr<const ServedModel> model, ReplyOptions options)
    : Responder(std::move(exchange), std::move(model), std::move(options)),
      head_(fmt::format(R"("id":"{}","object":"{}","created":{},"model":{})",
                        random_id(kind.id_prefix), is_streamed() ? kind.chunk_object : kind.object,
                        unix_seconds(), json_string(model_name()))) {}

GenerationService::Job& ChoiceResponder::add(std::vector<TokenId> prompt,
                                             std::unique_ptr<Choice> choice) {
  choices_.push_back(std::move(choice));
  return add_job(std::move(prompt));
}

bool ChoiceResponder::write_token(std::size_t index, const GenerationService::Delta& delta) {
  Choice& choice = *choices_[index];
  choice.add(delta);
  const bool goes_on = choice.finish_reason().empty();
  const bool is_last = !goes_on && ++finished_ == choices_.size();
  if (is_streamed()) {
    stream_token(index, is_last);
  } else if (is_last) {
    respond_whole();
  }
  return goes_on;
}

void ChoiceResponder::stream_token(std::size_t index, bool is_last) {
  std::string events =
      as_event(response_json(choice_json(index), options().stream.usage_in_every_chunk));
  if (!is_last) return exchange().write(std::move(events));
  if (options().stream.usage_at_end) events += as_event(response_json("", true));
  exchange().end_stream(events + as_event("[DONE]"));
}

void ChoiceResponder::respond_whole() {
  std::string choices;
  for (std::size_t index = 0; index < choices_.size(); ++index) {
    append_item(choices, choice_json(index));
  }
  exchange().respond({.body = response_json(choices, true)});
}

void ChoiceResponder::write_failure(const ApiError& error) {
  if (is_streamed()) {
    exchange().end_stream(as_event(error_json(error)) + as_event("[DONE]"));
  } else {
    exchange().respond(refuse(error));
  }
}

std::string ChoiceResponder::choice_json(std::size_t index) {
  Choice& choice = *choices_[index];
  const std::string_view reason = choice.finish_reason();
  return fmt::format(R"({{"index":{},{},"finish_reason":{}}})", index, choice.take(),
                     reason.empty() ? "null" : json_string(reason));
}

std::string ChoiceResponder::response_json(std::string_view choices, bool with_usage) const {
  std::string counts = options().stream.usage_at_end ? R"(,"usage":null)" : "";
  if (with_usage) {
    const auto [prompt, cached, generated] = usage();
    counts =
        fmt::format(R"(,"usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)"
                    R"("prompt_tokens_details":{{"cached_tokens":{}}}}})",
                    prompt, generated, prompt + generated, cached);
  }
  return fmt::format(R"({{{},"choices":[{}]{}}})", head_, choices, counts);
}

}  // namespace wick::server::openai
