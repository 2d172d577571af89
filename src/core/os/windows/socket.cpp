// Sockets serve only to link ranks, and NCCL is not made for Windows.
#include "core/os/socket.h"

#include "core/fail.h"

namespace wick::os {
namespace {

[[noreturn]] void fail_without_sockets() { fail("several ranks need Linux"); }

}  // namespace

Socket Socket::listen(const std::string&, int) { fail_without_sockets(); }
std::optional<Socket> Socket::connect(const std::string&, int, Duration) { fail_without_sockets(); }
void Socket::await(std::span<const Socket* const>, Duration) { fail_without_sockets(); }
Socket::~Socket() = default;
std::string Socket::host() const { fail_without_sockets(); }
int Socket::port() const { fail_without_sockets(); }
bool Socket::is_loopback() const { fail_without_sockets(); }
std::optional<Socket> Socket::accept(Duration) const { fail_without_sockets(); }
bool Socket::write(std::string_view) const { fail_without_sockets(); }
bool Socket::read(std::string&) const { fail_without_sockets(); }
std::string host_name() { fail_without_sockets(); }

}  // namespace wick::os
