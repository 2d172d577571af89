#include "tasks/generate/shared_device.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/backend.h"
#include "core/fail.h"
#include "engine/footprint.h"

namespace wick {

void share_device(std::span<GeneratorLoader> loaders, std::span<const std::int64_t> others) {
  const std::int64_t sharers = std::ssize(loaders) + std::ssize(others);
  if (loaders.empty() || sharers == 1) return;
  std::vector<std::int64_t> weight_bytes;
  for (GeneratorLoader& loader : loaders) {
    const OpenedModel model = loader.open();
    weight_bytes.push_back(Footprint::of(model.build, model.weights).weight_bytes);
  }
  const std::int64_t total = std::reduce(weight_bytes.begin(), weight_bytes.end());
  const std::int64_t free = Backend::of(loaders.front().options().device.value()).free_memory();
  if (total >= free) {
    fail(
        "not enough memory: the models that generate need {} for their weights, but {} is free; "
        "free some, quantize them, or serve fewer",
        format_bytes(total), format_bytes(free));
  }
  // A count leaves out the gaps between blocks, and the kernels' own scratch memory.
  constexpr std::int64_t kMargin = 2;
  const std::int64_t equal_part = (free - total) / sharers;
  std::int64_t spare = free - total;
  for (const std::int64_t bytes : others) spare -= std::min(kMargin * bytes, equal_part);
  for (std::size_t i = 0; i < loaders.size(); ++i) {
    loaders[i].limit_memory(weight_bytes[i] + spare / std::ssize(loaders));
  }
}

}  // namespace wick
