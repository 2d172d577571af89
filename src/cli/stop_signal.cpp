#include "cli/stop_signal.h"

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
/// Writing to a pipe is one of the few things that a signal handler may do.
std::array<int, 2> stop_pipe;

void on_stop_signal(int signal) {
  if (!stop_is_deferred.exchange(false)) _exit(128 + signal);
  const int interrupted_errno = errno;
  [[maybe_unused]] const auto written = write(stop_pipe[1], "", 1);
  errno = interrupted_errno;
}

}  // namespace

void exit_on_stop_signal() {
  struct sigaction action = {};
  action.sa_handler = on_stop_signal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGTERM, SIGINT}) sigaction(signal, &action, nullptr);
}

void defer_stop_signal() {
  if (pipe(stop_pipe.data()) != 0) {
    fail("cannot wait for signals: {}", std::generic_category().message(errno));
  }
  stop_is_deferred = true;
}

void await_stop_signal() {
  char byte = 0;
  while (read(stop_pipe[0], &byte, 1) < 0 && errno == EINTR) {
  }
}

}  // namespace wick::cli
