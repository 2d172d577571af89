#include "io/test_server.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <sstream>
#include <system_error>
#include <utility>

#include "io/ascii.h"

namespace wick::test {
namespace {

/// Port 0 asks for a free one, and becomes it.
int bind_loopback(std::uint16_t& port) {
  const int socket = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::bind(socket, generic, size) != 0 || ::getsockname(socket, generic, &size) != 0) {
    throw std::system_error(errno, std::generic_category(), "bind");
  }
  port = ntohs(address.sin_port);
  return socket;
}

Request read_request(int connection) {
  std::string text;
  for (char c = 0; !text.ends_with("\r\n\r\n") && ::read(connection, &c, 1) == 1;) text += c;
  std::istringstream stream(text);
  Request request;
  stream >> request.method >> request.path;
  for (std::string line; std::getline(stream, line);) {
    const std::size_t colon = line.find(':');
    if (colon == std::string::npos) continue;
    request.headers[ascii::lower(line.substr(0, colon))] = ascii::trim(line.substr(colon + 1));
  }
  return request;
}

}  // namespace

TestServer::TestServer(Handler handler)
    : handler_(std::move(handler)),
      listener_(bind_loopback(port_)),
      url_(fmt::format("http://127.0.0.1:{}", port_)) {
  ::listen(listener_, SOMAXCONN);
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = ::accept(listener_, nullptr, nullptr)) >= 0;) {
      serve(connection);
      ::close(connection);
    }
  });
}

TestServer::~TestServer() {
  ::shutdown(listener_, SHUT_RDWR);
  if (thread_.joinable()) thread_.join();
  ::close(listener_);
}

void TestServer::stop() {
  ::shutdown(listener_, SHUT_RDWR);
  thread_.join();
  ::close(std::exchange(listener_, bind_loopback(port_)));
}

std::vector<Request> TestServer::take_requests() {
  const std::lock_guard lock(mutex_);
  return std::exchange(requests_, {});
}

void TestServer::serve(int connection) {
  const Request request = read_request(connection);
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
  }
  Reply reply = handler_(request);
  if (reply.silent) {
    read_request(connection);
    return;
  }
  reply.headers.emplace("Content-Length", std::to_string(reply.body.size()));
  std::string text = fmt::format("HTTP/1.1 {} Test\r\nConnection: close\r\n", reply.status);
  for (const auto& [name, value] : reply.headers) {
    if (!value.empty()) text += fmt::format("{}: {}\r\n", name, value);
  }
  text += "\r\n";
  if (request.method == "GET") text += reply.body.substr(0, reply.cut_after.value_or(text.npos));
  ::send(connection, text.data(), text.size(), MSG_NOSIGNAL);
}

}  // namespace wick::test
