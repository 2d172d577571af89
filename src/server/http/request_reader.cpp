#include "server/http/request_reader.h"

#include <limits>

#include "core/fail.h"
#include "server/http/syntax.h"

namespace wick::server {
namespace {

/// Beast's views are Boost's own.
std::string copy_of(boost::beast::string_view text) { return {text.data(), text.size()}; }

}  // namespace

RequestReader::RequestReader(const HttpLimits& limits, const Budget& bodies)
    : limits_(limits), body_share_(bodies) {
  // Beast's limits count differently from version to version, and hide the head that broke them.
  parser_.header_limit(std::numeric_limits<std::uint32_t>::max());
  parser_.body_limit(std::numeric_limits<std::uint64_t>::max());
}

bool RequestReader::read_head(std::string& input) {
  parse(input);
  const bool whole = parser_.is_header_done();
  const auto& message = parser_.get();
  if (head_.method.empty() && !message.target().empty()) {
    head_.method = copy_of(message.method_string());
    head_.path = target_path(copy_of(message.target()));
  }
  if (bytes_read_ + (whole ? 0 : input.size()) > limits_.head_bytes) {
    throw Fault{431, fmt::format("the request's headers are longer than the limit of {} bytes",
                                 limits_.head_bytes)};
  }
  if (!whole) return false;
  for (const auto& field : message) {
    head_.headers.emplace_back(copy_of(field.name_string()), copy_of(field.value()));
  }
  check_framing();
  return true;
}

bool RequestReader::read_body(std::string& input) {
  check_body_size(parser_.content_length().value_or(0));
  parser_.eager(true);
  if (!is_whole()) parse(input);
  const std::size_t size = parser_.get().body().size();
  check_body_size(size);
  // What has arrived counts, not what was announced, so that slow clients hold little.
  if (!body_share_.grow_to(size)) {
    throw Fault{429, "the server holds too many request bodies; try again later"};
  }
  if (!is_whole() && input.size() > limits_.head_bytes) {
    throw Fault{400, "not a valid HTTP request: a chunk's header or trailer is too long"};
  }
  return is_whole();
}

bool RequestReader::expects_continue() const {
  return is_http_1_1() && equal_in_any_case(head_.header("Expect"), "100-continue");
}

HttpRequest RequestReader::take_request() {
  HttpRequest request = head_;
  request.body = std::move(parser_.get().body());
  return request;
}

void RequestReader::parse(std::string& input) {
  if (input.empty()) return;
  boost::beast::error_code error;
  const std::size_t used = parser_.put(boost::asio::buffer(input), error);
  input.erase(0, used);
  bytes_read_ += used;
  if (error && error != boost::beast::http::error::need_more) {
    throw Fault{400, "not a valid HTTP request: " + error.message()};
  }
}

/// Beast takes a request in any other coding to have no body, and the body for the next request.
void RequestReader::check_framing() const {
  for (const auto& [name, value] : head_.headers) {
    if (equal_in_any_case(name, "Transfer-Encoding") &&
        !(is_http_1_1() && equal_in_any_case(value, "chunked"))) {
      throw Fault{400, "the only Transfer-Encoding that is supported is HTTP/1.1's chunked"};
    }
  }
}

void RequestReader::check_body_size(std::uint64_t bytes) const {
  if (bytes <= max_body_bytes_) return;
  throw Fault{413, fmt::format("the request's body is longer than the limit of {} bytes, which "
                               "--payload-limit sets",
                               max_body_bytes_)};
}

}  // namespace wick::server
