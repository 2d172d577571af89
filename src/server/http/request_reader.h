#pragma once

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "server/http/budget.h"
#include "server/http/http_server.h"

namespace wick::server {

/// Parses one request as its bytes arrive, and holds it to the limits.
class RequestReader {
 public:
  /// Why the request is read no further.
  struct Fault {
    int status;
    std::string message;
  };

  RequestReader(const HttpLimits& limits, const Budget& bodies);

  /// Each takes what it can from the front of `input`, and says whether its part is now whole.
  /// They throw a Fault.
  bool read_head(std::string& input);
  bool read_body(std::string& input);
  void limit_body(std::size_t bytes) { max_body_bytes_ = bytes; }

  /// As much as is known, without the body.
  const HttpRequest& head() const { return head_; }
  std::size_t bytes_read() const { return bytes_read_; }
  bool is_whole() const { return parser_.is_done(); }
  bool is_http_1_1() const { return parser_.get().version() >= 11; }
  bool keeps_alive() const { return is_whole() && parser_.keep_alive(); }
  bool expects_continue() const;

  /// For a whole request, once.
  HttpRequest take_request();
  Budget::Share take_body_share() { return std::move(body_share_); }

 private:
  void parse(std::string& input);
  void check_framing() const;
  void check_body_size(std::uint64_t bytes) const;

  const HttpLimits& limits_;
  std::size_t max_body_bytes_ = limits_.body_bytes;
  boost::beast::http::request_parser<boost::beast::http::string_body> parser_;
  HttpRequest head_;
  Budget::Share body_share_;
  std::size_t bytes_read_ = 0;
};

}  // namespace wick::server
