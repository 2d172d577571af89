#include "core/interrupt.h"

#include <atomic>

namespace wick {
namespace {

std::atomic<void (*)()> interrupt_check = nullptr;
std::atomic<void (*)(std::recursive_mutex&)> lock_wait = nullptr;

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void poll_interrupt() {
  if (const auto check = interrupt_check.load()) check();
}

void set_lock_wait(void (*wait)(std::recursive_mutex&)) { lock_wait = wait; }

std::recursive_mutex& lock_device(std::recursive_mutex& mutex) {
  if (mutex.try_lock()) return mutex;
  const auto wait = lock_wait.load();
  wait != nullptr ? wait(mutex) : mutex.lock();
  return mutex;
}

}  // namespace wick
