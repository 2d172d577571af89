#include "tasks/generate/shared_device.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/backend.h"
#include "core/fail.h"
#include "engine/offload.h"

namespace wick {

namespace {

/// A count leaves out the gaps between blocks, and the kernels' own scratch memory.
constexpr std::int64_t kMargin = 2;

/// For a GPU that cannot hold all the weights. Small models stay whole, and the others get equal
/// parts, beyond which they keep weights in host memory.
std::vector<std::int64_t> crowded_parts(const std::vector<std::int64_t>& weight_bytes,
                                        std::int64_t memory) {
  constexpr std::int64_t kRoomToRun = std::int64_t{1} << 30;
  std::vector<std::size_t> order(weight_bytes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return weight_bytes[i]; });
  std::vector<std::int64_t> parts(order.size());
  for (std::int64_t left = std::ssize(order); const std::size_t i : order)
    memory -= parts[i] = std::min(kMargin * weight_bytes[i] + kRoomToRun, memory / left--);
  return parts;
}

std::vector<std::int64_t> with_equal_parts(std::vector<std::int64_t> weight_bytes,
                                           std::int64_t spare) {
  for (std::int64_t& bytes : weight_bytes) bytes += spare / std::ssize(weight_bytes);
  return weight_bytes;
}

}  // namespace

void share_device(std::span<GeneratorLoader> loaders, std::span<const std::int64_t> others) {
  const std::int64_t sharers = std::ssize(loaders) + std::ssize(others);
  if (loaders.empty() || sharers == 1) return;
  std::vector<std::int64_t> weight_bytes;
  for (GeneratorLoader& loader : loaders) weight_bytes.push_back(loader.weight_bytes());
  const std::int64_t total = std::reduce(weight_bytes.begin(), weight_bytes.end());
  const GeneratorOptions& options = loaders.front().options();
  Backend& backend = Backend::of(options.device.value());
  const std::int64_t free =
      within_gpu_memory(backend.free_memory(), backend.is_host() ? 0 : options.gpu_memory);
  const bool all_fit = total < free;
  if (!all_fit && backend.is_host()) {
    fail(
        "not enough memory: the models that generate need {} for their weights, but {} is free; "
        "free some, quantize them, or serve fewer",
        format_bytes(total), format_bytes(free));
  }
  std::int64_t spare = all_fit ? free - total : free;
  const std::int64_t equal_part = spare / sharers;
  for (const std::int64_t bytes : others) spare -= std::min(kMargin * bytes, equal_part);
  const std::vector<std::int64_t> parts =
      all_fit ? with_equal_parts(weight_bytes, spare) : crowded_parts(weight_bytes, spare);
  for (std::size_t i = 0; i < loaders.size(); ++i) loaders[i].limit_memory(parts[i]);
}

}  // namespace wick
