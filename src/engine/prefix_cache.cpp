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

PrefixCache::PrefixCache(std::span<PagePool> pools, Parts parts) : pools_(pools), parts_(parts) {
  for (const PagePool& pool : pools) owners_.emplace_back(pool.size());
}

PrefixCache::Key PrefixCache::key_of(const Node& parent, std::span<const TokenId> tokens) {
  return {parent.id, {tokens.begin(), tokens.end()}};
}

bool PrefixCache::is_copyable(const Node& node) const {
  return node.step != step_ && std::ranges::count(node.pages, kNoPage) == 0;
}

/// It lies in one of the key's two neighbours.
PrefixCache::Part PrefixCache::longest_common_part(const Key& key) {
  Part best;
  const auto consider = [&](const Key& other, Node& node) {
    if (other.parent != key.parent || !is_copyable(node)) return;
    const auto common = std::ranges::mismatch(key.tokens, other.tokens).in1 - key.tokens.begin();
    if (common > best.tokens) best = {&node, common};
  };
  const auto after = nodes_.lower_bound(key);
  if (after != nodes_.end()) consider(after->first, after->second);
  if (after != nodes_.begin()) consider(std::prev(after)->first, std::prev(after)->second);
  return best;
}

/// The part is taken from the very node in which the text ends. If a neighbour could stand in, a
/// client could end a prompt of its own wherever it wants to test a guess.
PrefixCache::Part PrefixCache::longest_whole_text(Key key) const {
  for (; !key.tokens.empty(); key.tokens.pop_back()) {
    for (auto [entry, last] = text_ends_.equal_range(key); entry != last; ++entry) {
      if (is_copyable(*entry->second)) return {entry->second, std::ssize(key.tokens)};
    }
  }
  return {};
}

PrefixCache::Match PrefixCache::find(std::span<const TokenId> tokens, const Scope& scope) {
  Match match;
  const auto root = nodes_.find({.scope = scope});
  if (root == nodes_.end() || tokens.empty()) return match;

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
    const std::int64_t index = std::ssize(match.path);
    const Key key = key_of(index == 0 ? root->second : *match.path.back(), page_of(tokens, index));
    const std::int64_t most = std::ssize(tokens) - 1 - index * kPageSize;
    const auto whole = most >= kPageSize ? nodes_.find(key) : nodes_.end();
    if (whole == nodes_.end()) {
      const Part part = parts_ == Parts::any ? longest_common_part(key) : longest_whole_text(key);
      if (part.node && most > 0) extend(*part.node, std::min(part.tokens, most));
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

std::vector<std::int32_t> PrefixCache::resume(const Match& match, const Scope& scope,
                                              BlockTables& tables, Trail& trail) {
  for (std::size_t group = 0; group < pools_.size(); ++group) {
    tables.adopt(group, pools_[group].first_seen(match.tokens), shared_pages(match, group));
  }
  const std::int64_t whole = match.tokens / kPageSize;
  trail.move_to(whole > 0 ? match.path[whole - 1] : &emplace({.scope = scope}, nullptr), whole);
  return whole < std::ssize(match.path) ? match.path.back()->pages : std::vector<std::int32_t>();
}

PrefixCache::Node& PrefixCache::emplace(Key key, Node* parent) {
  const auto [entry, is_new] = nodes_.try_emplace(std::move(key));
  if (is_new) {
    entry->second = {next_id_++, &entry->first, parent, std::vector(pools_.size(), kNoPage)};
    if (parent) ++parent->uses;
  }
  return entry->second;
}

void PrefixCache::mark_text_end(Node& node, std::int64_t tokens) {
  const auto is_same = [&](const auto& end) { return std::ssize(end->first.tokens) == tokens; };
  if (std::ranges::any_of(node.text_ends, is_same)) return;
  Key key = key_of(*node.parent, std::span(node.key->tokens).first(tokens));
  node.text_ends.push_back(text_ends_.emplace(std::move(key), &node));
}

/// The node after the trail's last. It gets those of the sequence's pages that it lacks.
PrefixCache::Node& PrefixCache::add(const Trail& trail, std::span<const TokenId> tokens,
                                    const BlockTables& tables) {
  Node& node = emplace(key_of(*trail.last_, tokens), trail.last_);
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

void PrefixCache::record(std::span<const TokenId> tokens, std::span<const std::int64_t> text_ends,
                         const BlockTables& tables, Trail& trail, bool to_end) {
  const std::int64_t pages = (std::ssize(tokens) + (to_end ? kPageSize - 1 : 0)) / kPageSize;
  while (trail.pages_ < pages) {
    const std::span page = page_of(tokens, trail.pages_);
    Node& node = add(trail, page, tables);
    const std::int64_t start = trail.pages_ * kPageSize;
    const std::int64_t size = std::ssize(page);
    for (const std::int64_t end : text_ends) {
      if (end > start && end <= start + size) mark_text_end(node, end - start);
    }
    // A sequence that stops within its prompt ends no text.
    if (size < kPageSize && text_ends.back() <= start + size) mark_text_end(node, size);
    trail.move_to(&node, trail.pages_ + 1);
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
    for (const auto& end : node->text_ends) text_ends_.erase(end);
    node = node->parent;
    nodes_.erase(entry);
  }
}

}  // namespace wick
