#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace wick {

struct HttpResponse {
  /// 0 if no whole answer came, and then `failure` says why.
  int status = 0;
  std::string failure;
  /// Whether the same request might succeed later.
  bool transient = false;
  /// By lower-case name.
  std::map<std::string, std::string, std::less<>> headers;
  /// The absolute URL that a redirect points to.
  std::string redirect;

  bool ok() const { return status == 200 || status == 206; }
  /// Empty if the header is absent.
  std::string_view header(std::string_view name) const;
  /// Nothing unless the header is a whole number, 0 or more.
  std::optional<std::int64_t> number(std::string_view name) const;
};

struct HttpRequest {
  std::string url;
  /// Whole lines, without their line ends.
  std::vector<std::string> headers;
  /// How long the server may stay silent.
  std::chrono::seconds timeout{};
  /// Receives the body of a successful answer, piece by piece, and may throw to stop it.
  /// Without it, the request is a HEAD.
  std::function<void(const HttpResponse&, std::string_view)> on_body;
};

/// Makes one request at a time, over connections that it keeps open. It follows no redirects.
class HttpClient {
 public:
  HttpClient();
  HttpResponse send(const HttpRequest& request);

 private:
  std::unique_ptr<void, void (*)(void*)> curl_;
  bool has_connected_ = false;
};

/// "https://host" or "http://host:8080". Nothing for another scheme or a malformed URL.
std::optional<std::string> origin_of(const std::string& url);

/// Escapes all but letters, digits, "-._~" and the characters in `keep`.
std::string percent_encode(std::string_view text, std::string_view keep = {});
std::string percent_decode(std::string_view text);

}  // namespace wick
