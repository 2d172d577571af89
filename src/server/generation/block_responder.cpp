#include "server/generation/block_responder.h"

#include <utility>

#include "server/generation/wire.h"

namespace wick::server {

BlockResponder::BlockResponder(std::shared_ptr<Exchange> exchange,
                               std::shared_ptr<const ServedModel> served,
                               const ChatRequest& request)
    : Responder(std::move(exchange), std::move(served), request.options) {
  if (options().choices_per_prompt > 1) {
    throw ApiError(400, "n is not supported here; leave it out", "n", "unsupported_parameter");
  }
  const ChatPrompt prompt = request.prompt(model());
  const ReplyPlan plan = request.plan(model(), prompt);
  GenerationService::Job& job = add_job(prompt.ids);
  job.follow(plan, options().ignore_eos);
  text_ = job.make_text(model().service());
  reader_.emplace(plan.reader());
}

void BlockResponder::send(std::string_view type, std::string_view members) {
  if (is_streamed()) events_ += typed_event(type, members);
}

void BlockResponder::conclude(HttpResponse whole) {
  if (is_streamed()) return exchange().end_stream(std::move(events_));
  exchange().respond(std::move(whole));
}

bool BlockResponder::write_token(std::size_t /*index*/, const GenerationService::Delta& delta) {
  if (usage().generated == 1) begin_reply();
  for (const ReplyEvent& event : reader_->add(delta.text, delta.event.finish)) {
    if (event.kind == Block::Kind::done) {
      end_block(event.finish_reason == FinishReason::length);
      end_reply(event.finish_reason);
      return false;
    }
    if (event.kind != Block::Kind::reasoning || shows_reasoning()) add_to_block(event);
  }
  if (!events_.empty()) exchange().write(std::exchange(events_, {}));
  return true;
}

void BlockResponder::write_failure(const ApiError& error) {
  if (usage().generated == 0) begin_reply();
  end_block(/*is_cut_off=*/true);
  fail_reply(error);
}

void BlockResponder::add_to_block(const ReplyEvent& event) {
  if (!block_ || block_->kind != event.kind) {
    end_block(/*is_cut_off=*/false);
    block_ = {.kind = event.kind, .call = event.call};
    open_block(*block_);
  }
  const bool is_call = event.kind == Block::Kind::call;
  block_->text += event.text;
  extend_block(*block_, is_call ? event.call.arguments : event.text);
  if (is_call) end_block(/*is_cut_off=*/false);
}

void BlockResponder::end_block(bool is_cut_off) {
  if (block_) close_block(*block_, is_cut_off);
  block_.reset();
}

}  // namespace wick::server
