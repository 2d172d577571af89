#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/budget.h"
#include "server/http/exchange.h"

namespace wick::server {

/// Carries one response from whichever threads make it to the connection that sends it.
class Outbox {
 public:
  enum class State : std::uint8_t {
    unanswered,
    streaming,
    complete,
    /// The exchange was dropped before the response was complete.
    abandoned,
    /// The stream has outrun its client.
    overrun,
    closed,
  };

  /// All that was put in since the last one was taken.
  struct Parcel {
    /// Its body is in `body`.
    std::optional<HttpResponse> head;
    std::string body;
    State state = State::unanswered;
  };

  /// `wake` says that there is something to take. It is not called once `close` has returned.
  Outbox(std::size_t backlog_bytes, std::function<void()> wake);

  /// The way in. It holds on to `body_share` for as long as it lives.
  static std::shared_ptr<Exchange> open(std::shared_ptr<Outbox> outbox, Budget::Share body_share);

  Parcel take();
  State state() const;
  /// Unless the response was `delivered`, tells those who asked that the client has gone.
  void close(bool delivered);

 private:
  class Inlet;

  void begin(HttpResponse response, State next);
  void append(const std::string& piece);
  void end(State last, std::string_view piece = {});
  void watch(std::function<void()> action);
  void notify();

  const std::size_t backlog_bytes_;
  const std::function<void()> wake_;
  mutable std::mutex mutex_;
  Parcel parcel_;
  bool woken_ = false;
  bool disconnected_ = false;
  std::vector<std::function<void()>> on_disconnect_;
};

}  // namespace wick::server
