#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// What a route sees of HTTP.
namespace wick::server {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  /// Empty if there is none. Names match in any case.
  std::string_view header(std::string_view name) const;

  std::string method;
  /// Percent-decoded, without the query.
  std::string path;
  Headers headers;
  std::string body;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  Headers headers;
  /// For a stream: what its client passes over between two pieces. It breaks each long silence.
  std::string filler;
};

/// One request's way back to its client. Any thread may use it, and no call waits or throws.
/// Once the client has gone, calls do nothing. Dropping it unanswered answers 500.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual void respond(HttpResponse response) = 0;

  /// Starts a response whose body follows in pieces.
  virtual void begin_stream(HttpResponse head) = 0;
  /// A client that falls too far behind is disconnected.
  virtual void write(std::string piece) = 0;
  /// The end leaves together with the last piece, since clients hang up once they have read that.
  virtual void end_stream(std::string last_piece) = 0;

  /// Has `action` called, on any thread, if the client goes or has gone before the response is
  /// complete. It is dropped once the response is. It must not wait.
  virtual void on_disconnect(std::function<void()> action) = 0;
};

}  // namespace wick::server
