#include "core/os/process.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>
#include <utility>

#include "core/fail.h"

namespace wick::os {
namespace {

/// Both ways between this process and a child. Unlike a pipe, it can be written without a SIGPIPE.
class Channel {
 public:
  Channel() {
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends_.data()) != 0) {
      fail("cannot start a process: {}", std::generic_category().message(errno));
    }
  }
  ~Channel() {
    for (const int end : ends_) {
      if (end >= 0) ::close(end);
    }
  }
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  /// Makes the other end the standard input and error of a new process.
  pid_t spawn(std::vector<std::string> command) {
    std::vector<char*> arguments(command.size() + 1);
    for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    for (const int stream : {STDIN_FILENO, STDERR_FILENO}) {
      ::posix_spawn_file_actions_adddup2(&actions, ends_[1], stream);
    }
    pid_t child = 0;
    const int error =
        ::posix_spawn(&child, command.at(0).c_str(), &actions, nullptr, arguments.data(), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    ::close(std::exchange(ends_[1], -1));
    if (error != 0) {
      fail("{}: cannot start: {}", escape_controls(command[0]),
           std::generic_category().message(error));
    }
    return child;
  }

  /// Stops early if the child has gone, whose status then says why.
  void send_all(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t sent = ::send(ends_[0], bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) break;
      if (sent > 0) bytes.remove_prefix(sent);
    }
    ::shutdown(ends_[0], SHUT_WR);
  }

  std::string receive_all() const {
    std::string bytes;
    std::array<char, 4096> buffer{};
    for (ssize_t count = 1; count > 0 || (count < 0 && errno == EINTR);) {
      count = ::read(ends_[0], buffer.data(), buffer.size());
      if (count > 0) bytes.append(buffer.data(), count);
    }
    return bytes;
  }

 private:
  std::array<int, 2> ends_{-1, -1};
};

}  // namespace

ChildResult run_child(const std::vector<std::string>& command, std::string_view input) {
  Channel channel;
  const pid_t child = channel.spawn(command);
  channel.send_all(input);
  ChildResult result{.errors = channel.receive_all()};
  while (result.errors.ends_with('\n')) result.errors.pop_back();

  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR)
      fail("cannot wait for a process: {}", std::generic_category().message(errno));
  }
  if (WIFSIGNALED(status)) {
    const int signal = WTERMSIG(status);
    result.crashed = signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
                     signal == SIGFPE || signal == SIGABRT;
    result.ending = fmt::format("was ended by signal {} ({})", signal, ::strsignal(signal));
  } else {
    result.succeeded = WEXITSTATUS(status) == 0;
    result.ending = fmt::format("exited with status {}", WEXITSTATUS(status));
  }
  return result;
}

std::string own_program() { return "/proc/self/exe"; }

}  // namespace wick::os
