#include "engine/source_cache.h"

#include <algorithm>
#include <string_view>
#include <tuple>

#include "core/arithmetic.h"
#include "core/tensor_impl.h"

namespace wick {
namespace {

std::string_view bytes_of(const Tensor& dense) {
  return {data_as<const char>(dense), static_cast<std::size_t>(byte_size(dense))};
}

bool is_abandoned(const SourceCache::Handle& source) { return source->origin.expired(); }

}  // namespace

bool SourceCache::Key::operator<(const Key& other) const {
  return std::tuple(loner, std::string_view(scope), bytes_of(contents)) <
         std::tuple(other.loner, std::string_view(other.scope), bytes_of(other.contents));
}

SourceCache::SourceCache(const CacheShape& shape, std::int64_t pages)
    : positions_(shape.has_equal_sources ? shape.source_positions : 0), pool_(pages, 0) {}

SourceCache::Handle SourceCache::find_or_add(const Media& media,
                                             const std::optional<std::string>& scope) {
  const std::uint64_t id = ++last_id_;
  Key key{scope ? 0 : id, scope.value_or(""), media.data.detach().to(Device::cpu()).contiguous()};
  auto entry = known_.find(key);
  if (entry == known_.end()) {
    key.contents = key.contents.clone();  // The caller may change its own.
    entry = known_.try_emplace(std::move(key)).first;
  }
  const Tensor& contents = entry->first.contents;
  Handle source = entry->second.lock();
  if (!source) {
    source = Handle(new CachedSource{id, contents, positions_ > 0 ? positions_ : contents.numel()},
                    [this, entry](CachedSource* last) {
                      const std::unique_ptr<CachedSource> owner(last);
                      free_pages(*last);
                      known_.erase(entry);
                    });
    entry->second = source;
  }
  source->origin = TensorImpl::of(media.data).storage;
  return source;
}

bool SourceCache::has_room_for(const CachedSource& source) const {
  if (!source.pages.empty()) return true;
  std::int64_t missing = ceil_div(source.positions, kPageSize) - pool_.blank();
  for (auto idle = idle_.begin(); idle != idle_.end() && missing > 0; ++idle) {
    missing -= std::ssize((*idle)->pages);
  }
  return missing <= 0;
}

bool SourceCache::hold(const Handle& source) {
  const bool is_new = source->pages.empty();
  if (source->readers++ == 0 && !is_new) idle_.remove(source);
  if (!is_new) return false;
  const std::int64_t pages = ceil_div(source->positions, kPageSize);
  while (pool_.blank() < pages) {
    const auto abandoned = std::ranges::find_if(idle_, is_abandoned);
    evict(abandoned == idle_.end() ? idle_.begin() : abandoned);
  }
  while (std::ssize(source->pages) < pages) source->pages.push_back(pool_.take());
  return true;
}

void SourceCache::release(const Handle& source) {
  if (--source->readers == 0) idle_.push_back(source);
}

void SourceCache::evict_abandoned() {
  for (auto next = idle_.begin(); next != idle_.end();) {
    if (const auto source = next++; is_abandoned(*source)) evict(source);
  }
}

void SourceCache::evict_all() {
  while (!idle_.empty()) evict(idle_.begin());
}

/// The last first, so that the next source gets them in order.
void SourceCache::free_pages(CachedSource& source) {
  for (; !source.pages.empty(); source.pages.pop_back()) pool_.give_back(source.pages.back());
}

void SourceCache::evict(std::list<Handle>::iterator source) {
  free_pages(**source);
  idle_.erase(source);
}

}  // namespace wick
