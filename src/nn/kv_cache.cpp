#include "nn/kv_cache.h"

#include <algorithm>

#include "core/backend.h"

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
  for (const CacheShape::Group& group : groups) {
    const std::int64_t layers = std::ranges::count(shape.windows, group.window);
    const Shape sizes{2 * layers, pages[groups_.size()], kPageSize, shape.kv_heads, shape.head_dim};
    groups_.push_back(Tensor::empty(sizes, shape.dtype, device));
  }
  std::vector<std::int64_t> taken(groups.size());
  for (const std::int64_t window : shape.windows) {
    const std::size_t group = find_group(groups, window);
    const auto next = [&] { return groups_[group].select(0, taken[group]++); };
    layers_.push_back({.keys = next(), .values = next(), .group = group});
  }
}

void KvCache::copy_page(std::size_t group, std::int64_t from, std::int64_t to) const {
  const Tensor& pages = groups_[group];
  // Not copy_, which would take the two for overlapping.
  Backend::of(pages).copy(pages.select(1, from), pages.select(1, to));
}

}  // namespace wick
