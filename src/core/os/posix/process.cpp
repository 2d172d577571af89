#include "core/os/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "core/fail.h"
#include "core/files.h"
#include "core/os/library.h"

namespace wick::os {
namespace {

std::mutex copies_mutex;
std::vector<pid_t> copies;

/// From texts that each end in a NUL to what exec takes.
std::vector<char*> pointers_into(std::string& texts) {
  std::vector<char*> pointers;
  for (std::size_t at = 0; at < texts.size(); at = texts.find('\0', at) + 1) {
    pointers.push_back(&texts[at]);
  }
  pointers.push_back(nullptr);
  return pointers;
}

/// Each of the arguments ends in a NUL. The variables go before this process's own.
pid_t spawn(const std::string& program, std::string arguments,
            const std::map<std::string, std::string>& variables,
            const std::function<void(posix_spawn_file_actions_t*)>& redirect) {
  std::string settings;
  for (const auto& [name, value] : variables) settings += fmt::format("{}={}{}", name, value, '\0');
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string setting = *entry;
    if (!variables.contains(setting.substr(0, setting.find('=')))) settings += setting + '\0';
  }
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  redirect(&actions);
  pid_t child = 0;
  const int error = ::posix_spawn(&child, program.c_str(), &actions, nullptr,
                                  pointers_into(arguments).data(), pointers_into(settings).data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail("{}: cannot start: {}", escape_controls(program), std::generic_category().message(error));
  }
  return child;
}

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
  pid_t start(const std::vector<std::string>& command) {
    std::string arguments;
    for (const std::string& word : command) arguments += word + '\0';
    const pid_t child = spawn(command.at(0), arguments, {}, [&](auto* actions) {
      ::posix_spawn_file_actions_adddup2(actions, ends_[1], STDIN_FILENO);
      ::posix_spawn_file_actions_adddup2(actions, ends_[1], STDERR_FILENO);
    });
    ::close(std::exchange(ends_[1], -1));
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
  const pid_t child = channel.start(command);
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

void start_copy(const std::map<std::string, std::string>& variables) {
  const auto redirect = [](posix_spawn_file_actions_t* actions) {
    ::posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    ::posix_spawn_file_actions_adddup2(actions, STDERR_FILENO, STDOUT_FILENO);
  };
  // By its own name, which is then what `ps` shows.
  const pid_t copy =
      spawn(own_module().string(), read_file("/proc/self/cmdline", 1 << 30), variables, redirect);
  const std::lock_guard lock(copies_mutex);
  copies.push_back(copy);
}

void end_copies(std::chrono::seconds grace) {
  const std::lock_guard lock(copies_mutex);
  const auto deadline = std::chrono::steady_clock::now() + grace;
  while (!copies.empty()) {
    std::erase_if(copies, [](pid_t copy) { return waitpid(copy, nullptr, WNOHANG) != 0; });
    if (std::chrono::steady_clock::now() >= deadline) {
      for (const pid_t copy : copies) kill(copy, SIGKILL);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace wick::os
