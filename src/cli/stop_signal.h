#pragma once

namespace wick::cli {

/// Makes SIGTERM and SIGINT end the process at once, as they do not for a container's first one.
void exit_on_stop_signal();

/// From now on, the first such signal is only kept for `await_stop_signal`.
void defer_stop_signal();
void await_stop_signal();

/// Waits until stderr has room for a line. Once that signal has come, it only says whether it has.
bool await_room_in_stderr();

}  // namespace wick::cli
