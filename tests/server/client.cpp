#include "server/client.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "core/fail.h"

namespace wick::test {
namespace {

constexpr int kPatienceSeconds = 60;

[[noreturn]] void fail_call(const char* call) {
  throw std::system_error(errno, std::generic_category(), call);
}

int connect_to(const char* address, std::uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address, std::to_string(port).c_str(), &hints, &found) != 0) fail_call(address);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> target(found, freeaddrinfo);
  const int descriptor = socket(target->ai_family, SOCK_STREAM, 0);
  const timeval patience{.tv_sec = kPatienceSeconds};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(descriptor, SOL_SOCKET, option, &patience, sizeof(patience));
  }
  if (connect(descriptor, target->ai_addr, target->ai_addrlen) == 0) return descriptor;
  close(descriptor);
  fail_call("connect");
}

}  // namespace

Client::Client(std::uint16_t port, const char* address) : socket_(connect_to(address, port)) {}

Client::~Client() { close(socket_); }

void Client::send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0) fail_call("send");
    bytes.remove_prefix(static_cast<std::size_t>(sent));
  }
}

Reply Client::read_head() {
  Reply reply{.status = std::stoi(take_line().substr(std::string_view("HTTP/1.1 ").size()))};
  for (std::string line = take_line(); !line.empty(); line = take_line()) {
    std::string name = line.substr(0, line.find(':'));
    for (char& c : name) c = static_cast<char>(std::tolower(c));
    reply.headers[name] = line.substr(name.size() + 2);
  }
  return reply;
}

std::string Client::read_chunk() {
  std::string chunk = take(std::stoul(take_line(), nullptr, 16));
  if (!take_line().empty()) fail("a chunk is longer than it says");
  return chunk;
}

Reply Client::read() {
  Reply reply = read_head();
  if (reply.headers.contains("content-length")) {
    reply.body = take(std::stoul(reply.headers["content-length"]));
  } else if (reply.headers.contains("transfer-encoding")) {
    for (std::string chunk = read_chunk(); !chunk.empty(); chunk = read_chunk()) {
      reply.body += chunk;
      ++reply.chunks;
    }
  } else if (reply.status != 204) {
    reply.body = read_to_end();
  }
  return reply;
}

Reply Client::ask(std::string_view request) {
  send(request);
  return read();
}

std::string Client::read_to_end() {
  while (receive()) {
  }
  return std::exchange(input_, {});
}

bool Client::receive() {
  std::array<char, 65536> buffer;
  const ssize_t count = recv(socket_, buffer.data(), buffer.size(), 0);
  if (count < 0) fail_call("recv");
  input_.append(buffer.data(), static_cast<std::size_t>(count));
  return count > 0;
}

std::string Client::take(std::size_t bytes) {
  while (input_.size() < bytes) {
    if (!receive()) fail("the connection ended early");
  }
  std::string taken = input_.substr(0, bytes);
  input_.erase(0, bytes);
  return taken;
}

std::string Client::take_line() {
  while (input_.find("\r\n") == std::string::npos) {
    if (!receive()) fail("the connection ended early");
  }
  std::string line = take(input_.find("\r\n"));
  take(2);
  return line;
}

std::string get(std::string_view path, std::string_view headers) {
  return fmt::format("GET {} HTTP/1.1\r\nHost: localhost\r\n{}\r\n", path, headers);
}

std::string post(std::string_view path, std::string_view body, std::string_view headers) {
  return fmt::format("POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n{}\r\n{}", path,
                     body.size(), headers, body);
}

bool eventually(const std::function<bool()>& condition) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(kPatienceSeconds);
  while (!condition()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace wick::test
