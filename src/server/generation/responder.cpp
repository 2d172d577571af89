#include "server/generation/responder.h"

#include <utility>

namespace wick::server {

Responder::Responder(std::shared_ptr<Exchange> exchange, std::shared_ptr<const ServedModel> model,
                     ReplyOptions options)
    : exchange_(std::move(exchange)), model_(std::move(model)), options_(std::move(options)) {}

const std::string& Responder::model_name() const {
  return model_->rules().models.name_of(options_.request.adapter);
}

GenerationService::Job& Responder::add_job(std::vector<TokenId> prompt) {
  const bool is_first_of_prompt = std::ssize(jobs_) % options_.choices_per_prompt == 0;
  if (is_first_of_prompt) usage_.prompt += std::ssize(prompt);
  reports_cache_.push_back(is_first_of_prompt);
  jobs_.push_back({.request = nth_request(options_.request, jobs_.size(), std::move(prompt)),
                   .stop = options_.stop,
                   .skip_special_tokens = options_.skip_special_tokens});
  // The engine ends a request with a token, which is then passed over.
  if (options_.request.max_tokens == 0) jobs_.back().request.max_tokens = 1;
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
  if (is_streamed()) {
    // The second header keeps nginx from collecting the events.
    exchange_->begin_stream(
        {.content_type = "text/event-stream",
         .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}},
         .filler = ": ping\n\n"});
  }
}

bool Responder::receive(std::size_t index, const GenerationService::Delta& delta) {
  const std::lock_guard lock(starting_);
  const Event& event = delta.event;
  if (!has_failed_ && !event.error.empty()) {
    has_failed_ = true;
    cancel_();
    write_failure({500, event.error});
  }
  if (has_failed_) return true;  // The job is not finished, but has been cancelled.

  if (options_.request.max_tokens != 0) ++usage_.generated;
  if (reports_cache_[index]) usage_.cached += event.cached_tokens;
  reports_cache_[index] = false;
  return write_token(index, delta);
}

}  // namespace wick::server
