#include "cuda/kernel_set.h"

#include <algorithm>

#include "core/fail.h"
#include "cuda/parallel.h"

namespace wick::cuda {
namespace {

/// Each takes a few hundred megabytes.
constexpr int kMaxCompilers = 16;

}  // namespace

KernelSet::Entry& KernelSet::entry(const Kernel& kernel, std::size_t params_bytes) {
  if (const auto known = entries_.find(kernel.type); known != entries_.end()) return known->second;
  Entry added{.job = {kernel, params_bytes, gpu_.target()}, .max_threads = kernel.max_threads};
  return entries_.emplace(kernel.type, std::move(added)).first->second;
}

void KernelSet::build(Entry& entry, bool use_cache) const {
  entry.image = use_cache ? cache_.find(entry.job) : std::nullopt;
  entry.from_cache = entry.image.has_value();
  try {
    if (!entry.from_cache) {
      entry.image = compile(entry.job);
      cache_.store(entry.job, *entry.image);
    }
    entry.static_shared_bytes = entry.image->static_shared_bytes();
  } catch (const Error& error) {
    entry.failure = error.what();
  }
}

bool KernelSet::build_pending() {
  std::vector<Entry*> pending;
  for (auto& [type, entry] : entries_) {
    if (!entry.built()) pending.push_back(&entry);
  }
  run_in_parallel(std::ssize(pending), kMaxCompilers,
                  [&](std::int64_t i) { build(*pending[i], true); });
  return std::ranges::all_of(pending, [](const Entry* entry) { return entry->failure.empty(); });
}

Gpu::Function KernelSet::function(Entry& entry) {
  if (!entry.built()) build(entry, true);
  while (!entry.function) {
    if (!entry.image) throw Error(entry.failure);
    try {
      entry.function = gpu_.load(*entry.image, entry.job.symbol);
    } catch (const Error&) {
      // The cache may have been filled by a compiler that is too new for this driver.
      if (!entry.from_cache) throw;
      build(entry, false);
    }
  }
  return *entry.function;
}

}  // namespace wick::cuda
