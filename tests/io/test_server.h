#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace wick::test {

struct Request {
  std::string method;
  std::string path;
  /// By lower-case name.
  std::map<std::string, std::string> headers;
};

struct Reply {
  int status = 200;
  /// Content-Length is the body's unless it is set here. An empty value leaves a header out.
  std::map<std::string, std::string> headers;
  std::string body;
  /// Breaks the connection after this many bytes of the body.
  std::optional<std::size_t> cut_after;
  /// Says nothing until the client gives up.
  bool silent = false;
};

/// An HTTP server on a free loopback port, which answers one request at a time.
class TestServer {
 public:
  using Handler = std::function<Reply(const Request&)>;

  explicit TestServer(Handler handler);
  ~TestServer();
  TestServer(const TestServer&) = delete;
  TestServer& operator=(const TestServer&) = delete;

  const std::string& url() const { return url_; }
  /// The requests since the last call.
  std::vector<Request> take_requests();
  /// Refuses connections from now on, and keeps the port so that nothing else gets them.
  void stop();

 private:
  void serve(int connection);

  Handler handler_;
  std::uint16_t port_ = 0;
  int listener_;
  std::string url_;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

}  // namespace wick::test
