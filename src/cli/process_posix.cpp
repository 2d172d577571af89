#include "cli/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "core/fail.h"
#include "core/files.h"
#include "core/os/library.h"

namespace wick::cli {
namespace {

std::atomic<bool> stop_is_deferred = false;
/// Writing to a pipe is one of the few things that a signal handler may do. Nothing reads it,
/// so it wakes all who wait, then or later.
std::array<int, 2> stop_pipe;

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

void on_stop_signal(int signal) {
  if (!stop_is_deferred.exchange(false)) _exit(128 + signal);
  const int interrupted_errno = errno;
  [[maybe_unused]] const auto written = write(stop_pipe[1], "", 1);
  errno = interrupted_errno;
}

/// Waits for the signal, or for room in `output` unless that is negative. Says whether there is
/// room.
bool await_stop_signal_or_room(int output) {
  std::array<pollfd, 2> files = {{{output, POLLOUT, 0}, {stop_pipe[0], POLLIN, 0}}};
  while (poll(files.data(), files.size(), -1) < 0 && errno == EINTR) {
  }
  return files[0].revents != 0;
}

}  // namespace

void prepare_process() {
  // A closed pipe and a full disk quota then show as errors of the write.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

int read_input_byte() { return std::getchar(); }

void end_line_from_signal_handler() {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, "\n", 1);
}

void exit_on_stop_signal() {
  if (pipe(stop_pipe.data()) != 0) {
    fail("cannot wait for signals: {}", std::generic_category().message(errno));
  }
  struct sigaction action = {};
  action.sa_handler = on_stop_signal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGTERM, SIGINT}) sigaction(signal, &action, nullptr);
}

void defer_stop_signal() { stop_is_deferred = true; }

void await_stop_signal() { await_stop_signal_or_room(-1); }

bool await_room_in_stderr() { return await_stop_signal_or_room(STDERR_FILENO); }

void start_copy(const std::map<std::string, std::string>& variables) {
  std::string arguments = read_file("/proc/self/cmdline", 1 << 30);
  std::string settings;
  for (const auto& [name, value] : variables) settings += fmt::format("{}={}{}", name, value, '\0');
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string setting = *entry;
    if (!variables.contains(setting.substr(0, setting.find('=')))) settings += setting + '\0';
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t copy = 0;
  // By its own name, which is then what `ps` shows.
  const int error = posix_spawn(&copy, os::own_module().c_str(), &actions, nullptr,
                                pointers_into(arguments).data(), pointers_into(settings).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("cannot start a rank: {}", std::generic_category().message(error));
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

}  // namespace wick::cli
