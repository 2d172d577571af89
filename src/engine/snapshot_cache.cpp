#include "engine/snapshot_cache.h"

#include <algorithm>
#include <functional>

namespace wick {
namespace {

bool is_start_of(const SnapshotCache::Snapshot& snapshot, std::span<const TokenId> tokens,
                 const SnapshotCache::Scope& scope) {
  const std::vector<TokenId>& own = snapshot.tokens;
  if (own.empty() || own.size() > tokens.size() || snapshot.scope != scope) return false;
  // From the end, since many prompts start alike.
  return std::equal(own.rbegin(), own.rend(), tokens.first(own.size()).rbegin());
}

bool is_free(const SnapshotCache::Snapshot& snapshot) { return snapshot.tokens.empty(); }

}  // namespace

SnapshotCache::SnapshotCache(std::int64_t first_slot, std::int64_t count) {
  for (std::int64_t slot = first_slot; slot < first_slot + count; ++slot) {
    snapshots_.push_back({.slot = static_cast<std::int32_t>(slot)});
  }
}

std::vector<const SnapshotCache::Snapshot*> SnapshotCache::find(std::span<const TokenId> tokens,
                                                                const Scope& scope) const {
  std::vector<const Snapshot*> found;
  for (const Snapshot& snapshot : snapshots_) {
    if (is_start_of(snapshot, tokens, scope)) found.push_back(&snapshot);
  }
  std::ranges::sort(found, std::greater(), [](const Snapshot* s) { return s->tokens.size(); });
  return found;
}

void SnapshotCache::touch(const Snapshot& snapshot) {
  snapshots_.splice(snapshots_.end(), snapshots_,
                    std::ranges::find(snapshots_, snapshot.slot, &Snapshot::slot));
}

SnapshotCache::Snapshots::iterator SnapshotCache::after(std::span<const TokenId> tokens,
                                                        const Scope& scope) {
  return std::ranges::find_if(snapshots_, [&](const Snapshot& snapshot) {
    return snapshot.tokens.size() == tokens.size() && is_start_of(snapshot, tokens, scope);
  });
}

void SnapshotCache::demote(std::span<const TokenId> tokens, const Scope& scope) {
  if (const auto found = after(tokens, scope); found != snapshots_.end())
    snapshots_.splice(std::ranges::find_if_not(snapshots_, is_free), snapshots_, found);
}

std::optional<std::int32_t> SnapshotCache::add(std::span<const TokenId> tokens,
                                               const Scope& scope) {
  if (const auto same = after(tokens, scope); same != snapshots_.end()) {
    touch(*same);
    return std::nullopt;
  }
  if (snapshots_.empty()) return std::nullopt;
  Snapshot& oldest = snapshots_.front();
  oldest = {oldest.slot, scope, {tokens.begin(), tokens.end()}};
  touch(oldest);
  return oldest.slot;
}

void SnapshotCache::forget(std::span<const TokenId> tokens, const Scope& scope) {
  for (Snapshot& snapshot : snapshots_) {
    if (is_start_of(snapshot, tokens, scope)) snapshot.tokens.clear();
  }
  snapshots_.sort([](const Snapshot& a, const Snapshot& b) { return is_free(a) && !is_free(b); });
}

void SnapshotCache::clear() {
  for (Snapshot& snapshot : snapshots_) snapshot.tokens.clear();
}

}  // namespace wick
