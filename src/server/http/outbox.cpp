#include "server/http/outbox.h"

#include <utility>

namespace wick::server {

class Outbox::Inlet final : public Exchange {
 public:
  Inlet(std::shared_ptr<Outbox> outbox, Budget::Share body_share)
      : outbox_(std::move(outbox)), body_share_(std::move(body_share)) {}
  ~Inlet() override { outbox_->end(State::abandoned); }

  void respond(HttpResponse response) override {
    outbox_->begin(std::move(response), State::complete);
  }
  void begin_stream(HttpResponse head) override {
    outbox_->begin(std::move(head), State::streaming);
  }
  void write(std::string piece) override { outbox_->append(piece); }
  void end_stream(std::string last_piece) override { outbox_->end(State::complete, last_piece); }
  void on_disconnect(std::function<void()> action) override { outbox_->watch(std::move(action)); }

 private:
  std::shared_ptr<Outbox> outbox_;
  Budget::Share body_share_;
};

Outbox::Outbox(std::size_t backlog_bytes, std::function<void()> wake)
    : backlog_bytes_(backlog_bytes), wake_(std::move(wake)) {}

std::shared_ptr<Exchange> Outbox::open(std::shared_ptr<Outbox> outbox, Budget::Share body_share) {
  return std::make_shared<Inlet>(std::move(outbox), std::move(body_share));
}

Outbox::Parcel Outbox::take() {
  const std::lock_guard lock(mutex_);
  woken_ = false;
  return std::exchange(parcel_, {.state = parcel_.state});
}

Outbox::State Outbox::state() const {
  const std::lock_guard lock(mutex_);
  return parcel_.state;
}

void Outbox::close(bool delivered) {
  std::unique_lock lock(mutex_);
  parcel_ = {.state = State::closed};
  disconnected_ = !delivered;
  // An action may use the exchange, or own it.
  const auto actions = std::exchange(on_disconnect_, {});
  lock.unlock();
  if (delivered) return;
  for (const auto& action : actions) action();
}

void Outbox::begin(HttpResponse response, State next) {
  const std::lock_guard lock(mutex_);
  if (parcel_.state != State::unanswered) return;
  parcel_.body = std::exchange(response.body, {});
  parcel_.head = std::move(response);
  parcel_.state = next;
  notify();
}

void Outbox::append(const std::string& piece) {
  const std::lock_guard lock(mutex_);
  if (parcel_.state != State::streaming) return;
  if (parcel_.body.size() > backlog_bytes_) {
    parcel_.state = State::overrun;
    // The connection takes nothing while it waits for its client, so it needs another call.
    woken_ = false;
  } else {
    parcel_.body += piece;
  }
  notify();
}

void Outbox::end(State last, std::string_view piece) {
  const std::lock_guard lock(mutex_);
  if (parcel_.state == State::streaming) {
    parcel_.body += piece;
    parcel_.state = last;
  } else if (parcel_.state == State::unanswered) {
    parcel_.state = State::abandoned;
  } else {
    return;
  }
  notify();
}

void Outbox::watch(std::function<void()> action) {
  std::unique_lock lock(mutex_);
  if (parcel_.state != State::closed) return on_disconnect_.push_back(std::move(action));
  const bool disconnected = disconnected_;
  lock.unlock();
  if (disconnected) action();
}

void Outbox::notify() {
  if (!std::exchange(woken_, true)) wake_();
}

}  // namespace wick::server
