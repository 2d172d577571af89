#include "cli/process.h"

#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "core/fail.h"

namespace wick::cli {
namespace {

std::atomic<bool> stop_is_deferred = false;
/// Writing to a pipe is one of the few things that a signal handler may do. Nothing reads it,
/// so it wakes all who wait, then or later.
std::array<int, 2> stop_pipe;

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
#ifdef M_ARENA_MAX
  // glibc reserves 64 MiB of address space for each thread that allocates, until none is left.
  if (rlimit space{}; getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY) {
    mallopt(M_ARENA_MAX, 1);
  }
#endif
}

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

}  // namespace wick::cli
