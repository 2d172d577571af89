#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "wick/tensor.h"

namespace wick {

/// The tokens in a page of a KvCache.
inline constexpr std::int64_t kPageSize = 64;

/// What a model keeps for each token.
struct CacheShape {
  /// Layers that see equally far back. They share a block table.
  struct Group {
    /// How many tokens a query sees, its own included. 0 means all.
    std::int64_t window = 0;
    /// Of one token's keys and values, in all of these layers.
    std::int64_t token_bytes = 0;
  };

  /// One for each layer.
  std::vector<std::int64_t> windows;
  std::int64_t kv_heads = 0;
  std::int64_t head_dim = 0;
  DType dtype = DType::f32;
  /// The keys of a sequence with more tokens than this are not those that it had with fewer.
  std::optional<std::int64_t> short_context;
  /// Whether beyond it, new keys depend on the length at which they are made, and old ones stay.
  bool keys_follow_length = false;

  std::vector<Group> groups() const;
};

/// Pages of keys and values. Whoever builds the batches decides which sequence has which.
/// Pages start out uninitialized, so on the host they cost nothing until they are used.
class KvCache {
 public:
  struct Layer {
    /// [pages, kPageSize, kv heads, head dim].
    Tensor keys, values;
    std::size_t group = 0;
  };

  /// `pages` holds a count for each of the shape's groups.
  KvCache(const CacheShape& shape, std::span<const std::int64_t> pages, Device device);

  const std::vector<Layer>& layers() const { return layers_; }
  /// Copies a page's keys and values in all layers of a group.
  void copy_page(std::size_t group, std::int64_t from, std::int64_t to) const;

 private:
  /// [2 × layers, pages, kPageSize, kv heads, head dim] each.
  std::vector<Tensor> groups_;
  std::vector<Layer> layers_;
};

}  // namespace wick
