#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <future>
#include <vector>

#include "core/os/system.h"

namespace wick::cuda {

/// Calls `task(i)` for each i below `count`, on this thread and short-lived others.
template <typename Task>
void run_in_parallel(std::int64_t count, int max_threads, const Task& task) {
  static const int cores = os::usable_cores();
  std::atomic<std::int64_t> next = 0;
  const auto work = [&] {
    for (std::int64_t i = next++; i < count; i = next++) task(i);
  };
  std::vector<std::future<void>> helpers;
  for (int i = 1; i < std::min<std::int64_t>({count, max_threads, cores}); ++i) {
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace wick::cuda
