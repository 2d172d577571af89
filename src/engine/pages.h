#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "nn/state_cache.h"

// Which pages of a StateCache belong to which sequence.
namespace wick {

/// The most pages that a sequence of `tokens` holds at once in a group of layers, if it is never
/// more than `lookahead` tokens past the point where it last freed the pages behind its window.
std::int64_t pages_needed(std::int64_t window, std::int64_t tokens, std::int64_t lookahead);

/// The row in the cache of a position, by a block table.
std::int32_t cache_row(std::span<const std::int32_t> pages, std::int64_t position);

/// The pages of one group of layers. Several sequences may hold one. When none does, it is blank,
/// or else idle, if it is kept for its contents.
class PagePool {
 public:
  PagePool(std::int64_t size, std::int64_t window);
  PagePool(PagePool&&) = default;

  std::int64_t size() const { return std::ssize(pages_); }
  std::int64_t blank() const { return std::ssize(blank_); }
  /// Blank or idle.
  std::int64_t available() const { return blank() + std::ssize(idle_); }
  std::int64_t window() const { return window_; }
  /// The first entry of a block table that a query at `position` sees.
  std::int64_t first_seen(std::int64_t position) const;

  /// Holds a blank page.
  std::int32_t take();
  /// Holds a page that is kept.
  void share(std::int32_t page);
  void give_back(std::int32_t page);
  bool is_held(std::int32_t page) const { return pages_[page].holders > 0; }

  /// Keeps a page that is held.
  void keep(std::int32_t page) { pages_[page].kept = true; }
  void forget(std::int32_t page);
  /// The page that has been idle for longest.
  std::int32_t oldest_idle() const { return idle_.front(); }

 private:
  struct Page {
    int holders = 0;
    bool kept = false;
    std::list<std::int32_t>::iterator idle_entry;
  };

  std::int64_t window_;
  std::vector<Page> pages_;
  /// A stack, so that pages in use stay few and warm.
  std::vector<std::int32_t> blank_;
  std::list<std::int32_t> idle_;
};

/// One sequence's pages in each pool, given back at the end of its life.
class BlockTables {
 public:
  explicit BlockTables(std::span<PagePool> pools);
  ~BlockTables() { clear(); }
  BlockTables(const BlockTables&) = delete;
  BlockTables& operator=(const BlockTables&) = delete;

  /// A freed page keeps its entry, so every entry lies within the cache.
  std::span<const std::int32_t> pages(std::size_t group) const { return tables_[group].pages; }
  bool holds(std::size_t group, std::int64_t entry) const { return entry >= tables_[group].freed; }
  std::int64_t held(std::size_t group) const {
    return std::ssize(tables_[group].pages) - tables_[group].freed;
  }
  /// How many more pages it takes to hold that many tokens.
  std::int64_t shortfall(std::size_t group, std::int64_t tokens) const;

  /// Starts an empty table with `skipped` freed entries, and then a share in each of `pages`.
  void adopt(std::size_t group, std::int64_t skipped, std::span<const std::int32_t> pages);
  /// Takes blank pages.
  void grow(std::int64_t tokens);
  /// Frees the pages that no query from `position` on will see.
  void release_behind(std::int64_t position);
  /// Frees all pages, the last first, so that a kept prefix loses its end before its start.
  void clear();

 private:
  struct Table {
    PagePool* pool = nullptr;
    std::vector<std::int32_t> pages;
    /// How many of the leading entries have been freed.
    std::int64_t freed = 0;
  };

  std::vector<Table> tables_;
};

}  // namespace wick
