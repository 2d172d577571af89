#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "engine/pages.h"
#include "wick/tokenizer.h"

namespace wick {

struct PageCopy {
  std::size_t group = 0;
  std::int32_t from = 0;
  std::int32_t to = 0;
};

/// Knows which pages hold the keys of which prefixes, so that a later sequence can start from them.
///
/// It is a tree with a page's tokens at each node. They are compared, not hashed, so no prompt can
/// get another's keys. Whole pages are shared, and a part of one is copied. Each group's page is
/// evicted on its own, since a layer with a window needs only a prefix's last pages.
class PrefixCache {
  struct Node;

 public:
  /// Keys of one kind are of no use to a sequence of another; see CacheShape::short_context.
  enum class Kind : std::uint8_t { usual, long_context };

  /// How far a sequence's pages have been recorded.
  class Trail {
   public:
    explicit Trail(PrefixCache& cache) : cache_(cache) {}
    ~Trail() { reset(); }
    Trail(const Trail&) = delete;
    Trail& operator=(const Trail&) = delete;

    void reset() { move_to(nullptr, 0); }

   private:
    friend class PrefixCache;
    void move_to(Node* last, std::int64_t pages);

    PrefixCache& cache_;
    Kind kind_ = Kind::usual;
    Node* last_ = nullptr;
    std::int64_t pages_ = 0;
  };

  /// A prefix that can be resumed. It holds until the cache changes.
  struct Match {
    Kind kind = Kind::usual;
    std::int64_t tokens = 0;
    std::vector<Node*> path;
  };

  explicit PrefixCache(std::span<PagePool> pools);
  PrefixCache(const PrefixCache&) = delete;
  PrefixCache& operator=(const PrefixCache&) = delete;

  /// Pages are recorded as soon as a step that writes them is planned. That step may share them,
  /// since a layer writes before it attends, but only later steps may copy them.
  void begin_step() { ++step_; }

  /// The longest prefix of `tokens`.
  Match find(std::span<const TokenId> tokens, Kind kind);
  /// How many of the pages that a match shares are held already, and so cost nothing.
  std::int64_t held_pages(const Match& match, std::size_t group) const;
  /// Fills empty tables with a match's whole pages. Returns the pages that hold the rest of it, one
  /// for each group, or none. They stay as they are until the next step runs.
  std::vector<std::int32_t> resume(const Match& match, BlockTables& tables, Trail& trail);

  /// Records the whole pages of `tokens`, and if `to_end`, a last one that will not be filled.
  void record(std::span<const TokenId> tokens, const BlockTables& tables, Trail& trail,
              bool to_end = false);
  /// Drops every page on the trail.
  void forget(const Trail& trail);
  /// Evicts until that many of a group's pages are blank. As many have to be available.
  void make_room(std::size_t group, std::int64_t pages);
  void evict_all();

 private:
  static constexpr std::int32_t kNoPage = -1;

  struct Key {
    /// A node's id, or a Kind.
    std::uint64_t parent = 0;
    std::vector<TokenId> tokens;

    auto operator<=>(const Key&) const = default;
  };
  struct Node {
    std::uint64_t id = 0;
    const Key* key = nullptr;
    Node* parent = nullptr;
    /// By group.
    std::vector<std::int32_t> pages;
    /// Its pages, children and trails. It goes with the last of them.
    std::int64_t uses = 0;
    /// When it last got a page.
    std::uint64_t step = 0;
  };

  static Key key_of(const Node* parent, Kind kind, std::span<const TokenId> tokens);
  std::pair<Node*, std::int64_t> closest_copyable(const Key& key);
  std::vector<std::int32_t> shared_pages(const Match& match, std::size_t group) const;
  Node& add(const Trail& trail, std::span<const TokenId> tokens, const BlockTables& tables);
  void drop_page(Node& node, std::size_t group);
  void release(Node* node);

  std::span<PagePool> pools_;
  /// Flat, so that a long prefix needs no deep recursion. Siblings lie together, in order.
  std::map<Key, Node> nodes_;
  /// By group and page.
  std::vector<std::vector<Node*>> owners_;
  std::uint64_t next_id_ = static_cast<std::uint64_t>(Kind::long_context) + 1;
  std::uint64_t step_ = 0;
};

}  // namespace wick
