#pragma once

// How a host language stops a long call. Such calls poll where they can be left cleanly, and where
// they hold no device's lock.
namespace wick {

/// `check` throws to interrupt the thread that calls it. Null, the default, never does.
void set_interrupt_check(void (*check)());
void poll_interrupt();

}  // namespace wick
