#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace wick::os {

/// One end of a TCP connection, or a port that takes connections. Windows has none.
class Socket {
 public:
  using Duration = std::chrono::milliseconds;

  /// Port 0 is any free one.
  static Socket listen(const std::string& host, int port);
  /// Nothing if nobody answers there within `patience`, which also limits each `write`.
  static std::optional<Socket> connect(const std::string& host, int port, Duration patience);
  /// Waits until one of them has something to read or to accept, or the time is up.
  static void await(std::span<const Socket* const> sockets, Duration time);

  Socket(Socket&& other) noexcept : handle_(std::exchange(other.handle_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Socket();

  /// Of this end, as a number.
  std::string host() const;
  int port() const;
  bool is_loopback() const;
  /// A connection that is waiting, if there is one.
  std::optional<Socket> accept(Duration patience) const;

  /// Both give false once the other end has gone. `read` appends some of what has arrived, and does
  /// not wait.
  bool write(std::string_view bytes) const;
  bool read(std::string& bytes) const;

 private:
  explicit Socket(int handle) : handle_(handle) {}

  int handle_;
};

std::string host_name();

}  // namespace wick::os
