#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/pages.h"
#include "wick/model.h"

namespace wick {

/// The source of one request, or of several whose sources are equal.
struct CachedSource {
  /// Never 0, and never that of another.
  std::uint64_t id = 0;
  /// Its tokens or its samples, on the host.
  Tensor contents;
  std::int64_t positions = 0;
  /// Where its keys and values are, or are queued to be. None until then, or once it is evicted.
  std::vector<std::int32_t> pages;
  /// How many running sequences attend to it.
  int readers = 0;
  /// The memory that it last came in. While its owner keeps that, it is likely to come again.
  std::weak_ptr<const void> origin;
};

/// Knows which pages hold the keys and values of which sources, so that each is encoded once.
/// Contents are compared, not hashed, so no request can get another's source.
class SourceCache {
 public:
  using Handle = std::shared_ptr<CachedSource>;

  SourceCache(const CacheShape& shape, std::int64_t pages);
  SourceCache(const SourceCache&) = delete;
  SourceCache& operator=(const SourceCache&) = delete;

  /// Only those of one scope are shared, and without a scope, none. It must not outlive the cache.
  Handle find_or_add(const Media& media, const std::optional<std::string>& scope);

  bool has_room_for(const CachedSource& source) const;
  /// Adds a reader. Returns whether the source has only now got its pages, and is to be encoded.
  bool hold(const Handle& source);
  void release(const Handle& source);

  /// Evicts those without a reader whose origin is gone.
  void evict_abandoned();
  void evict_all();

 private:
  struct Key {
    /// Its id, if it has no scope.
    std::uint64_t loner = 0;
    std::string scope;
    /// A tensor's memory is recycled, where a vector's pages would be faulted in for each source.
    Tensor contents;

    bool operator<(const Key& other) const;
  };

  void free_pages(CachedSource& source);
  void evict(std::list<Handle>::iterator source);

  /// Of every source, or 0 if each has one for each word.
  std::int64_t positions_;
  PagePool pool_;
  std::uint64_t last_id_ = 0;
  std::map<Key, std::weak_ptr<CachedSource>> known_;
  /// Those with pages and no reader, the least recently used first.
  std::list<Handle> idle_;
};

}  // namespace wick
