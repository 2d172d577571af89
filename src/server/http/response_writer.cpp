#include "server/http/response_writer.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "server/http/syntax.h"

namespace wick::server {

void ResponseWriter::begin(const HttpResponse& head, std::optional<std::size_t> length,
                           Terms terms) {
  const bool has_content = head.status != 204;
  status_ = head.status;
  omits_body_ = terms.omits_body || !has_content;
  chunked_ = !length && terms.may_chunk;
  // Without a length or chunks, only the connection's end can mark the body's.
  keep_alive_ = terms.keep_alive && (length || chunked_);

  Headers headers = std::move(terms.headers);
  headers.insert(headers.end(), head.headers.begin(), head.headers.end());
  if (has_content) {
    if (length != 0 && !head.content_type.empty()) {
      headers.emplace_back("Content-Type", head.content_type);
    }
    if (length) headers.emplace_back("Content-Length", std::to_string(*length));
    if (chunked_) headers.emplace_back("Transfer-Encoding", "chunked");
  }
  headers.emplace_back("Connection", keep_alive_ ? "keep-alive" : "close");
  prefix_ = format_head(status_, headers);
}

void ResponseWriter::add(std::string body, bool is_last) {
  ended_ = is_last;
  if (omits_body_) return;
  body_ = std::move(body);
  if (!chunked_) return;
  if (!body_.empty()) {
    prefix_ += fmt::format("{:x}\r\n", body_.size());
    suffix_ = "\r\n";
  }
  if (is_last) suffix_ += "0\r\n\r\n";
}

std::array<std::string_view, 3> ResponseWriter::unsent() const {
  std::array<std::string_view, 3> parts = {prefix_, body_, suffix_};
  std::size_t skipped = sent_;
  for (std::string_view& part : parts) {
    const std::size_t bytes = std::min(skipped, part.size());
    part.remove_prefix(bytes);
    skipped -= bytes;
  }
  return parts;
}

void ResponseWriter::mark_sent(std::size_t bytes) {
  sent_ += bytes;
  if (has_unsent()) return;
  prefix_.clear();
  body_.clear();
  suffix_.clear();
  sent_ = 0;
}

}  // namespace wick::server
