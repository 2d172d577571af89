#include "engine/pages.h"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "core/fail.h"

namespace wick {

std::int64_t pages_needed(std::int64_t window, std::int64_t tokens, std::int64_t lookahead) {
  const std::int64_t whole = ceil_div(tokens, kPageSize);
  // A window may start and end in the middle of a page.
  return window == 0 ? whole : std::min(whole, ceil_div(window + lookahead, kPageSize) + 1);
}

std::int32_t cache_row(std::span<const std::int32_t> pages, std::int64_t position) {
  return static_cast<std::int32_t>(pages[position / kPageSize] * kPageSize + position % kPageSize);
}

PagePool::PagePool(std::int64_t size, std::int64_t window)
    : window_(window), pages_(size), blank_(size) {
  std::iota(blank_.rbegin(), blank_.rend(), 0);
}

std::int64_t PagePool::first_seen(std::int64_t position) const {
  return window_ == 0 ? 0 : std::max<std::int64_t>(position - window_ + 1, 0) / kPageSize;
}

std::int32_t PagePool::take() {
  if (blank_.empty()) fail("engine: all {} pages of the KV cache are in use", size());
  const std::int32_t page = blank_.back();
  blank_.pop_back();
  pages_[page].holders = 1;
  return page;
}

void PagePool::share(std::int32_t page) {
  if (pages_[page].holders++ == 0) idle_.erase(pages_[page].idle_entry);
}

void PagePool::give_back(std::int32_t page) {
  if (--pages_[page].holders > 0) return;
  if (pages_[page].kept) {
    pages_[page].idle_entry = idle_.insert(idle_.end(), page);
  } else {
    blank_.push_back(page);
  }
}

void PagePool::forget(std::int32_t page) {
  share(page);
  pages_[page].kept = false;
  give_back(page);
}

BlockTables::BlockTables(std::span<PagePool> pools) {
  for (PagePool& pool : pools) tables_.push_back({.pool = &pool});
}

std::int64_t BlockTables::shortfall(std::size_t group, std::int64_t tokens) const {
  return ceil_div(tokens, kPageSize) - std::ssize(tables_[group].pages);
}

void BlockTables::adopt(std::size_t group, std::int64_t skipped,
                        std::span<const std::int32_t> pages) {
  Table& table = tables_[group];
  table.pages.assign(skipped, 0);
  table.pages.insert(table.pages.end(), pages.begin(), pages.end());
  table.freed = skipped;
  for (const std::int32_t page : pages) table.pool->share(page);
}

void BlockTables::grow(std::int64_t tokens) {
  for (Table& table : tables_) {
    while (std::ssize(table.pages) * kPageSize < tokens) table.pages.push_back(table.pool->take());
  }
}

void BlockTables::release_behind(std::int64_t position) {
  for (Table& table : tables_) {
    while (table.freed < table.pool->first_seen(position)) {
      table.pool->give_back(table.pages[table.freed++]);
    }
  }
}

void BlockTables::clear() {
  for (Table& table : tables_) {
    for (; std::ssize(table.pages) > table.freed; table.pages.pop_back()) {
      table.pool->give_back(table.pages.back());
    }
    table.pages.clear();
    table.freed = 0;
  }
}

}  // namespace wick
