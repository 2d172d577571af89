#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "engine/prefix_cache.h"

namespace wick {

/// Knows which slots hold the recurrent state after which prefixes. Unlike keys, that cannot be cut
/// back to fewer tokens, so a sequence can start only where a snapshot was taken.
///
/// A snapshot is only ever copied, in the order of the steps, so any may be replaced at any time.
class SnapshotCache {
 public:
  using Scope = PrefixCache::Scope;
  struct Snapshot {
    std::int32_t slot = 0;
    Scope scope;
    /// None while the slot is free.
    std::vector<TokenId> tokens;
  };

  SnapshotCache(std::int64_t first_slot, std::int64_t count);

  /// Those that `tokens` start with, the longest first. They hold until the cache changes.
  std::vector<const Snapshot*> find(std::span<const TokenId> tokens, const Scope& scope) const;
  /// Makes it the last to be replaced.
  void touch(const Snapshot& snapshot);
  /// Makes the one after `tokens`, if there is one, the first to be replaced once no slot is free.
  void demote(std::span<const TokenId> tokens, const Scope& scope);
  /// The slot that the state after `tokens` is to be copied to, unless one has it already.
  std::optional<std::int32_t> add(std::span<const TokenId> tokens, const Scope& scope);
  /// Drops those that `tokens` start with.
  void forget(std::span<const TokenId> tokens, const Scope& scope);
  void clear();

 private:
  using Snapshots = std::list<Snapshot>;

  Snapshots::iterator after(std::span<const TokenId> tokens, const Scope& scope);

  /// The free ones first, and then the least recently used.
  Snapshots snapshots_;
};

}  // namespace wick
