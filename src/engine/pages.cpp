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

PagePool::PagePool(std::int64_t size, std::int64_t window)
    : size_(size), window_(window), free_(size) {
  std::iota(free_.rbegin(), free_.rend(), 0);
}

std::int32_t PagePool::take() {
  if (free_.empty()) fail("engine: all {} pages of the KV cache are in use", size_);
  const std::int32_t page = free_.back();
  free_.pop_back();
  return page;
}

BlockTables::BlockTables(std::span<PagePool> pools) {
  for (PagePool& pool : pools) tables_.push_back({.pool = &pool});
}

std::int64_t BlockTables::Table::first_seen(std::int64_t position) const {
  const std::int64_t window = pool->window();
  return window == 0 ? 0 : std::max<std::int64_t>(position - window + 1, 0) / kPageSize;
}

std::int32_t BlockTables::cache_row(std::size_t group, std::int64_t position) const {
  const std::int64_t page = tables_[group].pages[position / kPageSize];
  return static_cast<std::int32_t>(page * kPageSize + position % kPageSize);
}

void BlockTables::grow(std::int64_t tokens) {
  for (Table& table : tables_) {
    while (std::ssize(table.pages) * kPageSize < tokens) table.pages.push_back(table.pool->take());
  }
}

void BlockTables::truncate(std::int64_t tokens) {
  for (Table& table : tables_) {
    for (; std::ssize(table.pages) > ceil_div(tokens, kPageSize); table.pages.pop_back()) {
      if (std::ssize(table.pages) > table.freed) table.pool->give_back(table.pages.back());
    }
    table.freed = std::min<std::int64_t>(table.freed, std::ssize(table.pages));
  }
}

void BlockTables::release_behind(std::int64_t position) {
  for (Table& table : tables_) {
    while (table.freed < table.first_seen(position)) {
      table.pool->give_back(table.pages[table.freed++]);
    }
  }
}

bool BlockTables::can_resume(std::int64_t position) const {
  return std::ranges::all_of(
      tables_, [&](const Table& table) { return table.freed <= table.first_seen(position); });
}

}  // namespace wick
