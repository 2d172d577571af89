#include "backends/cuda/kernel_set.h"

#include <algorithm>

#include "backends/cuda/parallel.h"
#include "core/fail.h"

namespace wick::cuda {
namespace {

/// A crash on record stands until there is another compiler to try.
bool is_outdated_crash(const KernelImage& image) {
  try {
    return image.code.empty() && image.compiler != compiler_name();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void KernelSet::use_compiler(Compiler compiler, int jobs) {
  compiler_ = std::move(compiler);
  if (jobs > 0) jobs_ = jobs;
}

KernelSet::Entry& KernelSet::entry(const Kernel& kernel, std::size_t params_bytes) {
  if (const auto known = entries_.find(kernel.type); known != entries_.end()) return known->second;
  Entry added{.job = {kernel, params_bytes, gpu_.target()}, .max_threads = kernel.max_threads};
  return entries_.emplace(kernel.type, std::move(added)).first->second;
}

void KernelSet::build(Entry& entry, bool use_cache) const {
  entry.image.reset();
  std::optional<KernelImage> image = use_cache ? cache_.find(entry.job) : std::nullopt;
  entry.from_cache = image && !is_outdated_crash(*image);
  try {
    if (!entry.from_cache) {
      image = compiler_ ? compiler_(entry.job) : compile(entry.job);
      if (!compiler_) cache_.store(entry.job, *image);
    }
    if (image->code.empty()) {
      fail("cuda: {} crashed on {} for {}: it {}; try another version of it", image->compiler,
           entry.job.name, entry.job.target.name(), image->log);
    }
    entry.static_shared_bytes = image->static_shared_bytes();
    entry.image = std::move(image);
  } catch (const Error& error) {
    entry.failure = error.what();
  }
}

bool KernelSet::build_pending() {
  std::vector<Entry*> pending;
  for (auto& [type, entry] : entries_) {
    if (!entry.built()) pending.push_back(&entry);
  }
  run_in_parallel(std::ssize(pending), jobs_, [&](std::int64_t i) { build(*pending[i], true); });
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
