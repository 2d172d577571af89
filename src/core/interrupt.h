#pragma once

#include <mutex>

// How a host language stops a long call. Such calls poll where they can be left cleanly, and where
// they hold no device's lock.
namespace wick {

/// `check` throws to interrupt the thread that calls it. Null, the default, never does.
void set_interrupt_check(void (*check)());
void poll_interrupt();

/// A thread that holds a device's lock may call a model in the host language, and then needs that
/// language's own lock. So `wait` takes the former, and does without the latter meanwhile.
void set_lock_wait(void (*wait)(std::recursive_mutex&));
/// Returns `mutex`, locked.
std::recursive_mutex& lock_device(std::recursive_mutex& mutex);

}  // namespace wick
