#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/os/socket.h"

namespace wick {

/// Messages between rank 0 and one other. Tensors never go this way.
class Link {
 public:
  enum class Kind : char { hello, welcome, data, heartbeat, goodbye, failure };
  struct Message {
    Kind kind;
    std::string body;
  };
  static constexpr std::uint32_t kMaxBytes = 1 << 30;

  explicit Link(os::Socket socket) : socket_(std::move(socket)) {}

  const os::Socket& socket() const { return socket_; }
  /// Whether `poll` has seen the other end go, or send more than its limit.
  bool is_broken() const { return is_broken_; }

  /// False if the other end has gone, or does not read.
  bool send(Kind kind, std::string_view body = {}) const;
  /// The next message, if all of it has arrived.
  std::optional<Message> poll(std::uint32_t max_bytes = kMaxBytes);

 private:
  os::Socket socket_;
  std::string arrived_;
  bool is_broken_ = false;
};

}  // namespace wick
