#include "nn/kv_cache.h"

#include <algorithm>

namespace wick {
namespace {

std::size_t find_group(const std::vector<CacheShape::Group>& groups, std::int64_t window) {
  return std::ranges::find(groups, window, &CacheShape::Group::window) - groups.begin();
}

}  // namespace

std::vector<CacheShape::Group> CacheShape::groups() const {
  std::vector<Group> groups;
  for (const std::int64_t window : windows) {
    const std::size_t group = find_group(groups, window);
    if (group == groups.size()) groups.push_back({.window = window});
    groups[group].token_bytes += 2 * kv_heads * head_dim * size_of(dtype);
  }
  return groups;
}

KvCache::KvCache(const CacheShape& shape, std::span<const std::int64_t> pages, Device device) {
  const std::vector<CacheShape::Group> groups = shape.groups();
  for (const std::int64_t window : shape.windows) {
    const std::size_t group = find_group(groups, window);
    const Shape sizes{pages[group], kPageSize, shape.kv_heads, shape.head_dim};
    layers_.push_back({.keys = Tensor::empty(sizes, shape.dtype, device),
                       .values = Tensor::empty(sizes, shape.dtype, device),
                       .group = group});
  }
}

}  // namespace wick
