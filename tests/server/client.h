#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace wick::test {

struct Reply {
  int status = 0;
  /// By their names in lower case.
  std::map<std::string, std::string> headers;
  std::string body;
  /// How many it came in, if it was chunked.
  int chunks = 0;
};

/// A blocking client on the loopback interface that sends any bytes. It throws if the connection
/// fails, or the server stays silent for a minute.
class Client {
 public:
  explicit Client(std::uint16_t port, const char* address = "127.0.0.1");
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  void send(std::string_view bytes) const;
  /// Up to the empty line.
  Reply read_head();
  std::string read_chunk();
  Reply read();
  Reply ask(std::string_view request);
  /// Waits for the end of the connection, and gives what came before it.
  std::string read_to_end();

 private:
  bool receive();
  std::string take(std::size_t bytes);
  std::string take_line();

  int socket_;
  std::string input_;
};

/// `headers` are whole lines.
std::string get(std::string_view path, std::string_view headers = {});
std::string post(std::string_view path, std::string_view body, std::string_view headers = {});

/// Waits up to a minute for it.
bool eventually(const std::function<bool()>& condition);

}  // namespace wick::test
