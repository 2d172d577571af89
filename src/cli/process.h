#pragma once

// What the command line needs of the system. There is a file for POSIX, and one for Windows.
namespace wick::cli {

/// Makes the standard streams carry UTF-8 and exact bytes, and their failures show as errors.
void prepare_process();

/// Writes a line end to stderr, as a signal handler may.
void end_line_from_signal_handler();

/// Makes SIGTERM and SIGINT end the process at once, as they do not for a container's first one.
void exit_on_stop_signal();

/// From now on, the first such signal is only kept for `await_stop_signal`.
void defer_stop_signal();
void await_stop_signal();

/// Waits until stderr has room for a line. Once that signal has come, it only says whether it has.
bool await_room_in_stderr();

}  // namespace wick::cli
