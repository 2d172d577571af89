#include "core/os/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>
#include <vector>

#include "core/fail.h"

namespace wick::os {
namespace {

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Addresses resolve(const std::string& host, int port) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (error != 0) fail("cannot find the host {}: {}", quote(host), ::gai_strerror(error));
  return {found, ::freeaddrinfo};
}

void set_option(int socket, int level, int name, const auto& value) {
  ::setsockopt(socket, level, name, &value, sizeof value);
}

void set_up_connection(int socket, Socket::Duration patience) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_SNDTIMEO,
             timeval{patience.count() / 1000, patience.count() % 1000 * 1000});
}

/// The host and the port that `get` gives, as numbers.
std::pair<std::string, int> end_of(int socket, int (*get)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (get(socket, address, &size) != 0 ||
      ::getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return {};
  }
  return {host.data(), std::stoi(port.data())};
}

}  // namespace

Socket Socket::listen(const std::string& host, int port) {
  const Addresses addresses = resolve(host, port);
  int error = 0;
  for (const addrinfo* address = addresses.get(); address; address = address->ai_next) {
    Socket socket(::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    set_option(socket.handle_, SOL_SOCKET, SO_REUSEADDR, 1);
    if (::bind(socket.handle_, address->ai_addr, address->ai_addrlen) == 0 &&
        ::listen(socket.handle_, SOMAXCONN) == 0) {
      return socket;
    }
    error = errno;
    if (error == EADDRINUSE) break;  // Others would reach whoever has it, and not the next address.
  }
  fail("cannot listen on port {} of {}: {}", port, quote(host),
       std::generic_category().message(error));
}

std::optional<Socket> Socket::connect(const std::string& host, int port, Duration patience) {
  const Addresses addresses = resolve(host, port);
  for (const addrinfo* address = addresses.get(); address; address = address->ai_next) {
    Socket socket(::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    set_up_connection(socket.handle_, patience);
    // While nobody listens on a local port, an attempt may be given that very port and meet itself.
    if (::connect(socket.handle_, address->ai_addr, address->ai_addrlen) == 0 &&
        end_of(socket.handle_, ::getsockname) != end_of(socket.handle_, ::getpeername)) {
      return socket;
    }
  }
  return std::nullopt;
}

void Socket::await(std::span<const Socket* const> sockets, Duration time) {
  std::vector<pollfd> files;
  for (const Socket* socket : sockets) files.push_back({socket->handle_, POLLIN, 0});
  ::poll(files.data(), files.size(), static_cast<int>(time.count()));
}

Socket::~Socket() {
  if (handle_ >= 0) ::close(handle_);
}

int Socket::port() const { return end_of(handle_, ::getsockname).second; }

std::string Socket::host() const { return end_of(handle_, ::getsockname).first; }

bool Socket::is_loopback() const { return host().starts_with("127.") || host() == "::1"; }

std::optional<Socket> Socket::accept(Duration patience) const {
  const int connection = ::accept4(handle_, nullptr, nullptr, SOCK_CLOEXEC);
  if (connection < 0) return std::nullopt;
  set_up_connection(connection, patience);
  return Socket(connection);
}

bool Socket::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(handle_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) bytes.remove_prefix(sent);
  }
  return true;
}

bool Socket::read(std::string& bytes) const {
  std::array<char, 1 << 16> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t count = ::recv(handle_, buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (count > 0) bytes.append(buffer.data(), count);
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace wick::os
