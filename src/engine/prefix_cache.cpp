#include "engine/prefix_cache.h"

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"

namespace wick {
namespace {

/// Up to a page of tokens.
std::span<const TokenId> page_of(std::span<const TokenId> tokens, std::int64_t index) {
  const std::span rest = tokens.subspan(index * kPageSize);
  return rest.first(std::min<std::size_t>(rest.size(), kPageSize));
}

}  // namespace

void PrefixCache::Trail::move_to(Node* last, std::int64_t pages) {
  if (last) ++last->uses;
  cache_.release(std::exchange(last_, last));
  pages_ = pages;
}

PrefixCache::PrefixCache(std::span<PagePool> pools) : pools_(pools) {
  for (const PagePool& pool : pools) owners_.emplace_back(pool.size());
}

PrefixCache::Key PrefixCache::key_of(const Node* parent, Kind kind,
                                     std::span<const TokenId> tokens) {
  return {parent ? parent->id : static_cast<std::uint64_t>(kind), {tokens.begin(), tokens.end()}};
}

/// Of the key's two neighbours, the one that has more tokens in common with it, and how many.
std::pair<PrefixCache::Node*, std::int64_t> PrefixCache::closest_copyable(const Key& key) {
  std::pair<Node*, std::int64_t> best;
  const auto consider = [&](const Key& other, Node& node) {
    if (other.parent != key.parent || node.step == step_) return;
    if (std::ranges::count(node.pages, kNoPage) > 0) return;
    const auto common = std::ranges::mismatch(key.tokens, other.tokens).in1 - key.tokens.begin();
    if (common > best.second) best = {&node, common};
  };
  const auto after = nodes_.lower_bound(key);
  if (after != nodes_.end()) consider(after->first, after->second);
  if (after != nodes_.begin()) consider(std::prev(after)->first, std::prev(after)->second);
  return best;
}

PrefixCache::Match PrefixCache::find(std::span<const TokenId> tokens, Kind kind) {
  Match match{.kind = kind};
  // For each group, where the unbroken run of pages at the path's end starts.
  std::vector<std::int64_t> unbroken(pools_.size());
  const auto extend = [&](Node& node, std::int64_t count) {
    const std::int64_t end = std::ssize(match.path) * kPageSize + count;
    match.path.push_back(&node);
    bool resumable = true;
    for (std::size_t group = 0; group < pools_.size(); ++group) {
      if (node.pages[group] == kNoPage) unbroken[group] = std::ssize(match.path);
      resumable = resumable && unbroken[group] <= pools_[group].first_seen(end);
    }
    if (resumable) match.tokens = end;
  };

  while (true) {
    const Key key = key_of(match.path.empty() ? nullptr : match.path.back(), kind,
                           page_of(tokens, std::ssize(match.path)));
    const auto whole = std::ssize(key.tokens) == kPageSize ? nodes_.find(key) : nodes_.end();
    if (whole == nodes_.end()) {
      if (const auto [node, common] = closest_copyable(key); node) extend(*node, common);
      break;
    }
    extend(whole->second, kPageSize);
  }
  match.path.resize(ceil_div(match.tokens, kPageSize));
  return match;
}

std::vector<std::int32_t> PrefixCache::shared_pages(const Match& match, std::size_t group) const {
  std::vector<std::int32_t> pages;
  for (auto i = pools_[group].first_seen(match.tokens); i < match.tokens / kPageSize; ++i) {
    pages.push_back(match.path[i]->pages[group]);
  }
  return pages;
}

std::int64_t PrefixCache::held_pages(const Match& match, std::size_t group) const {
  return std::ranges::count_if(shared_pages(match, group),
                               [&](std::int32_t page) { return pools_[group].is_held(page); });
}

std::vector<std::int32_t> PrefixCache::resume(const Match& match, BlockTables& tables,
                                              Trail& trail) {
  for (std::size_t group = 0; group < pools_.size(); ++group) {
    tables.adopt(group, pools_[group].first_seen(match.tokens), shared_pages(match, group));
  }
  const std::int64_t whole = match.tokens / kPageSize;
  trail.kind_ = match.kind;
  trail.move_to(whole > 0 ? match.path[whole - 1] : nullptr, whole);
  return whole < std::ssize(match.path) ? match.path.back()->pages : std::vector<std::int32_t>();
}

/// The node after the trail's last. It gets those of the sequence's pages that it lacks.
PrefixCache::Node& PrefixCache::add(const Trail& trail, std::span<const TokenId> tokens,
                                    const BlockTables& tables) {
  const auto [entry, is_new] = nodes_.try_emplace(key_of(trail.last_, trail.kind_, tokens));
  Node& node = entry->second;
  if (is_new) {
    node = {next_id_++, &entry->first, trail.last_, std::vector(pools_.size(), kNoPage)};
    if (node.parent) ++node.parent->uses;
  }
  for (std::size_t group = 0; group < pools_.size(); ++group) {
    if (node.pages[group] != kNoPage || !tables.holds(group, trail.pages_)) continue;
    const std::int32_t page = tables.pages(group)[trail.pages_];
    node.pages[group] = page;
    node.step = step_;
    ++node.uses;
    owners_[group][page] = &node;
    pools_[group].keep(page);
  }
  return node;
}

void PrefixCache::record(std::span<const TokenId> tokens, const BlockTables& tables, Trail& trail,
                         bool to_end) {
  const std::int64_t pages = (std::ssize(tokens) + (to_end ? kPageSize - 1 : 0)) / kPageSize;
  while (trail.pages_ < pages) {
    trail.move_to(&add(trail, page_of(tokens, trail.pages_), tables), trail.pages_ + 1);
  }
}

void PrefixCache::forget(const Trail& trail) {
  for (Node* node = trail.last_; node; node = node->parent) {
    for (std::size_t group = 0; group < pools_.size(); ++group) {
      if (node->pages[group] != kNoPage) drop_page(*node, group);
    }
  }
}

void PrefixCache::make_room(std::size_t group, std::int64_t pages) {
  while (pools_[group].blank() < pages) {
    drop_page(*owners_[group][pools_[group].oldest_idle()], group);
  }
}

void PrefixCache::evict_all() {
  for (std::size_t group = 0; group < pools_.size(); ++group) {
    make_room(group, pools_[group].available());
  }
}

void PrefixCache::drop_page(Node& node, std::size_t group) {
  pools_[group].forget(std::exchange(node.pages[group], kNoPage));
  release(&node);
}

void PrefixCache::release(Node* node) {
  while (node && --node->uses == 0) {
    const auto entry = nodes_.find(*node->key);
    node = node->parent;
    nodes_.erase(entry);
  }
}

}  // namespace wick
