#include "server/openai/responder.h"

#include <fmt/core.h>

#include <utility>

#include "server/openai/routes.h"
#include "server/openai/wire.h"

namespace wick::server::openai {
namespace {

std::string as_event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

}  // namespace

Responder::Responder(std::shared_ptr<Exchange> exchange, const ResponseKind& kind,
                     std::shared_ptr<const ServedModel> model, ReplyOptions options)
    : exchange_(std::move(exchange)),
      model_(std::move(model)),
      options_(std::move(options)),
      head_(fmt::format(R"("id":"{}","object":"{}","created":{},"model":{})",
                        random_id(kind.id_prefix),
                        options_.stream.enabled ? kind.chunk_object : kind.object, unix_seconds(),
                        json_string(model_->rules().models.name_of(options_.request.adapter)))) {}

GenerationService::Job& Responder::add(std::vector<TokenId> prompt,
                                       std::unique_ptr<Choice> choice) {
  if (is_first_of_prompt(replies_.size())) prompt_tokens_ += std::ssize(prompt);
  jobs_.push_back({.request = nth_request(options_.request, replies_.size(), std::move(prompt)),
                   .stop = options_.stop,
                   .skip_special_tokens = options_.skip_special_tokens});
  replies_.push_back({std::move(choice)});
  return jobs_.back();
}

void Responder::start() {
  std::vector<GenerationService::Job> jobs = std::exchange(jobs_, {});
  for (std::size_t index = 0; index < jobs.size(); ++index) {
    jobs[index].on_delta = [self = shared_from_this(), index](const auto& delta) {
      return self->receive(index, delta);
    };
  }

  const std::lock_guard lock(starting_);
  std::optional<GenerationService::Cancel> cancel;
  try {
    cancel = model_->service().submit(std::move(jobs));
  } catch (const Error& error) {
    throw ApiError(400, error.what());
  }
  if (!cancel) {
    throw ApiError(429, "the server's queue is full; try again shortly", {}, "rate_limit_exceeded");
  }
  cancel_ = *std::move(cancel);
  exchange_->on_disconnect(cancel_);
  if (options_.stream.enabled) {
    // The second header keeps nginx from collecting the events.
    exchange_->begin_stream(
        {.content_type = "text/event-stream",
         .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}});
  }
}

bool Responder::receive(std::size_t index, const GenerationService::Delta& delta) {
  const std::lock_guard lock(starting_);
  const Event& event = delta.event;
  Reply& reply = replies_[index];
  if (!has_failed_ && !event.error.empty()) fail(event.error);
  if (has_failed_) return true;  // The job is not finished, but has been cancelled.

  ++completion_tokens_;
  if (!std::exchange(reply.has_started, true) && is_first_of_prompt(index)) {
    cached_tokens_ += event.cached_tokens;
  }
  reply.choice->add(delta);
  const bool goes_on = reply.choice->finish_reason().empty();
  const bool is_last = !goes_on && ++finished_ == replies_.size();
  if (options_.stream.enabled) {
    stream_token(index, is_last);
  } else if (is_last) {
    respond_whole();
  }
  return goes_on;
}

void Responder::stream_token(std::size_t index, bool is_last) {
  std::string events =
      as_event(response_json(choice_json(index), options_.stream.usage_in_every_chunk));
  if (!is_last) return exchange_->write(std::move(events));
  if (options_.stream.usage_at_end) events += as_event(response_json("", true));
  exchange_->end_stream(events + as_event("[DONE]"));
}

void Responder::respond_whole() {
  std::string choices;
  for (std::size_t index = 0; index < replies_.size(); ++index) {
    append_item(choices, choice_json(index));
  }
  exchange_->respond({.body = response_json(choices, true)});
}

void Responder::fail(const std::string& message) {
  has_failed_ = true;
  cancel_();
  const ApiError error(500, message);
  if (options_.stream.enabled) {
    exchange_->end_stream(as_event(error_json(error)) + as_event("[DONE]"));
  } else {
    exchange_->respond(refuse(error));
  }
}

bool Responder::is_first_of_prompt(std::size_t index) const {
  return index % static_cast<std::size_t>(options_.choices_per_prompt) == 0;
}

std::string Responder::choice_json(std::size_t index) {
  Choice& choice = *replies_[index].choice;
  const std::string_view reason = choice.finish_reason();
  return fmt::format(R"({{"index":{},{},"finish_reason":{}}})", index, choice.take(),
                     reason.empty() ? "null" : json_string(reason));
}

std::string Responder::response_json(std::string_view choices, bool with_usage) const {
  std::string usage = options_.stream.usage_at_end ? R"(,"usage":null)" : "";
  if (with_usage) {
    usage = fmt::format(R"(,"usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)"
                        R"("prompt_tokens_details":{{"cached_tokens":{}}}}})",
                        prompt_tokens_, completion_tokens_, prompt_tokens_ + completion_tokens_,
                        cached_tokens_);
  }
  return fmt::format(R"({{{},"choices":[{}]{}}})", head_, choices, usage);
}

}  // namespace wick::server::openai
