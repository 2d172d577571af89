#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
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
  /// Which parts of a page a sequence may start from. Whoever can start from any part can tell how
  /// far a guess is right, and so read another's text token by token.
  enum class Parts : std::uint8_t {
    any,
    /// Only up to the end of a prompt or of a reply, which a sequence then knows whole.
    whole_texts
  };

  /// Keys that were stored in one scope are never found in another.
  struct Scope {
    /// See CacheShape::short_context.
    bool is_long_context = false;
    std::string tenant;
    std::optional<int> adapter;
    /// See CachedSource::id.
    std::uint64_t source = 0;

    auto operator<=>(const Scope&) const = default;
  };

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
    Node* last_ = nullptr;
    std::int64_t pages_ = 0;
  };

  /// A prefix that can be resumed. It holds until the cache changes.
  struct Match {
    std::int64_t tokens = 0;
    std::vector<Node*> path;
  };

  PrefixCache(std::span<PagePool> pools, Parts parts);
  PrefixCache(const PrefixCache&) = delete;
  PrefixCache& operator=(const PrefixCache&) = delete;

  /// Pages are recorded as soon as a step that writes them is planned. That step may share them,
  /// since a layer writes before it attends, but only later steps may copy them.
  void begin_step() { ++step_; }

  /// The longest prefix of `tokens` that leaves out the last, which has to run for its logits.
  Match find(std::span<const TokenId> tokens, const Scope& scope);
  /// How many of the pages that a match shares are held already, and so cost nothing.
  std::int64_t held_pages(const Match& match, std::size_t group) const;
  /// Fills empty tables with a match's whole pages. Returns the pages that hold the rest of it, one
  /// for each group, or none. They stay as they are until the next step runs.
  std::vector<std::int32_t> resume(const Match& match, const Scope& scope, BlockTables& tables,
                                   Trail& trail);

  /// Records the whole pages of `tokens`, and if `to_end`, a last one that will not be filled.
  /// The trail has been resumed. `text_ends` rise, and the last is the prompt's.
  void record(std::span<const TokenId> tokens, std::span<const std::int64_t> text_ends,
              const BlockTables& tables, Trail& trail, bool to_end);
  /// Drops every page on the trail.
  void forget(const Trail& trail);
  /// Evicts until that many of a group's pages are blank. As many have to be available.
  void make_room(std::size_t group, std::int64_t pages);
  void evict_all();

 private:
  static constexpr std::int32_t kNoPage = -1;

  struct Key {
    /// A node's id. A root has none, and no tokens; only roots have a scope.
    std::uint64_t parent = 0;
    std::vector<TokenId> tokens;
    Scope scope;

    auto operator<=>(const Key&) const = default;
  };
  using TextEnds = std::multimap<Key, Node*>;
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
    std::vector<TextEnds::iterator> text_ends;
  };
  /// The first tokens of a node.
  struct Part {
    Node* node = nullptr;
    std::int64_t tokens = 0;
  };

  static Key key_of(const Node& parent, std::span<const TokenId> tokens);
  bool is_copyable(const Node& node) const;
  Part longest_common_part(const Key& key);
  Part longest_whole_text(Key key) const;
  std::vector<std::int32_t> shared_pages(const Match& match, std::size_t group) const;
  Node& emplace(Key key, Node* parent);
  void mark_text_end(Node& node, std::int64_t tokens);
  Node& add(const Trail& trail, std::span<const TokenId> tokens, const BlockTables& tables);
  void drop_page(Node& node, std::size_t group);
  void release(Node* node);

  std::span<PagePool> pools_;
  Parts parts_;
  /// Flat, so that a long prefix needs no deep recursion. Siblings lie together, in order.
  std::map<Key, Node> nodes_;
  /// The nodes in which a prompt or a reply ends, by their keys up to there.
  TextEnds text_ends_;
  /// By group and page.
  std::vector<std::vector<Node*>> owners_;
  std::uint64_t next_id_ = 1;
  std::uint64_t step_ = 0;
};

}  // namespace wick
