#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "server/http/exchange.h"

namespace wick::server {

/// Frames one response, and keeps the bytes that have yet to be sent.
class ResponseWriter {
 public:
  /// What the request and the server allow.
  struct Terms {
    bool omits_body = false;
    bool may_chunk = true;
    bool keep_alive = true;
    Headers headers;
  };

  /// Comes first. A streamed response has no length.
  void begin(const HttpResponse& head, std::optional<std::size_t> length, Terms terms);
  /// Adds to the body, once all that came before is sent.
  void add(std::string body, bool is_last);

  std::array<std::string_view, 3> unsent() const;
  void mark_sent(std::size_t bytes);

  bool has_unsent() const { return sent_ < prefix_.size() + body_.size() + suffix_.size(); }
  /// 0 until it has begun.
  int status() const { return status_; }
  bool has_ended() const { return ended_; }
  bool keeps_alive() const { return keep_alive_; }

 private:
  // The body is not copied between its framing, as it may be large.
  std::string prefix_;
  std::string body_;
  std::string suffix_;
  std::size_t sent_ = 0;

  int status_ = 0;
  bool omits_body_ = false;
  bool chunked_ = false;
  bool keep_alive_ = false;
  bool ended_ = false;
};

}  // namespace wick::server
