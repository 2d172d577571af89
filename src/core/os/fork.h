#pragma once

namespace wick::os {

/// A forked child has only the thread that forked, and a copy of whatever the others were holding.
struct ForkHandlers {
  void (*before)() = nullptr;
  void (*in_parent)() = nullptr;
  void (*in_child)() = nullptr;
};

/// They run on the thread that forks, at every fork from now on.
void on_fork(const ForkHandlers& handlers);

}  // namespace wick::os
