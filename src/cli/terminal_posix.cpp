// The kernel's own line editing holds 4,095 bytes on Linux, and 1,023 on macOS, and drops the rest.
// So it is turned off, and its keys are served here.

#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <deque>
#include <system_error>

#include "cli/terminal.h"
#include "core/fail.h"
#include "core/os/system.h"
#include "core/utf8.h"

namespace wick::cli {
namespace {

constexpr std::array kLeavingSignals = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};

termios found_mode;
std::atomic<bool> holds_terminal = false;
std::atomic<bool> brackets_pastes = false;
/// What the kernel had edited before the terminal was taken over.
std::deque<std::string> typed_ahead;

void set_paste_brackets(bool on) {
  const std::string_view code = on ? "\x1b[?2004h" : "\x1b[?2004l";
  [[maybe_unused]] const auto written = write(STDERR_FILENO, code.data(), code.size());
}

void take_terminal() {
  termios mode = found_mode;
  mode.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  mode.c_cc[VMIN] = 1;
  mode.c_cc[VTIME] = 0;
  tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  if (brackets_pastes) set_paste_brackets(true);
}

/// Gives the terminal back, and lets the signal take its course. Only Ctrl-Z ever returns.
void on_leaving_signal(int signal) {
  const int interrupted_errno = errno;
  TerminalInput::restore();
  sigset_t own;
  sigemptyset(&own);
  sigaddset(&own, signal);
  pthread_sigmask(SIG_UNBLOCK, &own, nullptr);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  std::signal(signal, on_leaving_signal);
  if (holds_terminal) take_terminal();
  errno = interrupted_errno;
}

std::string read_typed(std::size_t most) {
  std::string bytes(most, '\0');
  while (true) {
    const ssize_t count = ::read(STDIN_FILENO, bytes.data(), most);
    if (count >= 0) return bytes.substr(0, count);
    if (errno != EINTR)
      fail("cannot read standard input: {}", std::generic_category().message(errno));
  }
}

/// A Ctrl-D that waits would not outlast the change of mode.
void keep_typed_lines() {
  constexpr std::size_t kLongestLine = 4096;
  pollfd input{STDIN_FILENO, POLLIN, 0};
  while (poll(&input, 1, 0) > 0 && !typed_ahead.emplace_back(read_typed(kLongestLine)).empty()) {
  }
}

void echo(std::string_view text) {
  if ((found_mode.c_lflag & ECHO) == 0) return;
  const int terminal = os::is_terminal(stderr) ? STDERR_FILENO : STDIN_FILENO;
  [[maybe_unused]] const auto written = write(terminal, text.data(), text.size());
}

/// A tab is shown as a space, so that the width to erase is known.
std::string shown(char byte) { return byte == '\t' ? " " : escape_controls({&byte, 1}); }

void erase_character(std::string& line) {
  while (line.size() > 1 && is_continuation(line.back())) line.pop_back();
  for (std::size_t columns = shown(line.back()).size(); columns > 0; --columns) echo("\b \b");
  line.pop_back();
}

}  // namespace

TerminalInput::TerminalInput() {
  if (tcgetattr(STDIN_FILENO, &found_mode) != 0) return;
  if ((found_mode.c_lflag & ICANON) != 0) keep_typed_lines();
  holds_terminal = true;
  for (const int signal : kLeavingSignals) {
    if (std::signal(signal, on_leaving_signal) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  take_terminal();
}

TerminalInput::~TerminalInput() {
  restore();
  holds_terminal = brackets_pastes = false;
}

void TerminalInput::restore() {
  if (holds_terminal) tcsetattr(STDIN_FILENO, TCSANOW, &found_mode);
  if (brackets_pastes) set_paste_brackets(false);
}

void TerminalInput::bracket_pastes() const {
  brackets_pastes = true;
  set_paste_brackets(true);
}

bool TerminalInput::has_early_lines() { return !typed_ahead.empty(); }

std::string TerminalInput::read() {
  std::string line;
  if (!typed_ahead.empty()) {
    line = std::move(typed_ahead.front());
    typed_ahead.pop_front();
    return line;
  }
  while (!line.ends_with('\n')) {
    const std::string key = read_typed(1);
    const auto is = [&](int role) {
      return found_mode.c_cc[role] != _POSIX_VDISABLE &&
             found_mode.c_cc[role] == static_cast<cc_t>(key[0]);
    };
    if (key.empty() || is(VEOF)) break;
    if (is(VERASE) || key == "\b") {
      if (!line.empty()) erase_character(line);
    } else if (is(VWERASE)) {
      while (line.ends_with(' ')) erase_character(line);
      while (!line.empty() && !line.ends_with(' ')) erase_character(line);
    } else if (is(VKILL)) {
      while (!line.empty()) erase_character(line);
    } else {
      line += key;
      echo(key == "\n" ? key : shown(key[0]));
    }
  }
  return line;
}

}  // namespace wick::cli
