#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "nn/kv_cache.h"

// Which pages of a KvCache belong to which sequence.
namespace wick {

/// The most pages that a sequence of `tokens` holds at once in a group of layers, if it is never
/// more than `lookahead` tokens past the point where it last freed the pages behind its window.
std::int64_t pages_needed(std::int64_t window, std::int64_t tokens, std::int64_t lookahead);

/// The pages of one group of layers.
class PagePool {
 public:
  PagePool(std::int64_t size, std::int64_t window);

  std::int64_t size() const { return size_; }
  std::int64_t available() const { return std::ssize(free_); }
  std::int64_t window() const { return window_; }

  std::int32_t take();
  void give_back(std::int32_t page) { free_.push_back(page); }

 private:
  std::int64_t size_;
  std::int64_t window_;
  /// A stack, so that pages in use stay few and warm.
  std::vector<std::int32_t> free_;
};

/// One sequence's pages in each pool, given back at the end of its life.
class BlockTables {
 public:
  explicit BlockTables(std::span<PagePool> pools);
  ~BlockTables() { truncate(0); }
  BlockTables(const BlockTables&) = delete;
  BlockTables& operator=(const BlockTables&) = delete;

  void swap(BlockTables& other) noexcept { tables_.swap(other.tables_); }

  /// A freed page keeps its entry, so every entry lies within the cache.
  std::span<const std::int32_t> pages(std::size_t group) const { return tables_[group].pages; }
  std::int32_t cache_row(std::size_t group, std::int64_t position) const;

  void grow(std::int64_t tokens);
  void truncate(std::int64_t tokens);
  /// Frees the pages that no query from `position` on will see.
  void release_behind(std::int64_t position);
  /// Whether none of the pages that a query at `position` sees has been freed.
  bool can_resume(std::int64_t position) const;

 private:
  struct Table {
    /// The first entry that a query at `position` sees.
    std::int64_t first_seen(std::int64_t position) const;

    PagePool* pool = nullptr;
    std::vector<std::int32_t> pages;
    /// How many of the leading entries have been freed.
    std::int64_t freed = 0;
  };

  std::vector<Table> tables_;
};

}  // namespace wick
