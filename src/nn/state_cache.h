#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "wick/batch.h"

namespace wick {

/// The state that a model's layers have declared.
struct CacheShape {
  /// Pages that span the same positions, and so share a block table.
  struct Group {
    /// As in PagesSpec.
    std::int64_t window = 0;
    Span over = Span::tokens;
    /// Of one position, in all of them.
    std::int64_t token_bytes = 0;
  };
  struct Recurrent {
    Shape shape;
    DType dtype;
  };

  /// Any over a source comes last.
  std::vector<Group> groups() const;
  /// Of one sequence's recurrent state.
  std::int64_t state_bytes() const;

  /// Their dtypes are set.
  std::vector<PagesSpec> pages;
  std::vector<Recurrent> states;
  /// The most positions that a source has, and whether all have as many. Without sources, 0.
  std::int64_t source_positions = 0;
  bool has_equal_sources = false;
  /// Of the activations.
  DType dtype = DType::f32;
  /// The keys of a sequence with more tokens than this are not those that it had with fewer.
  std::optional<std::int64_t> short_context;
  /// Whether beyond it, new keys depend on the length at which they are made, and old ones stay.
  bool keys_follow_length = false;
};

/// The memory for a CacheShape. Whoever builds the batches decides which sequence has which of it.
/// It starts out uninitialized, so on the host it costs nothing until it is used.
class StateCache {
 public:
  struct Paged {
    /// [pages, kPageSize, row...].
    Tensor pages;
    /// The same as [rows, row[0], elements], and a last row that takes what is to be skipped.
    Tensor rows;
    std::size_t group = 0;
  };

  /// `pages` holds a count for each of the shape's groups. With an `owner`, it serves only what was
  /// declared in that ledger.
  StateCache(const CacheShape& shape, std::span<const std::int64_t> pages, std::int64_t slots,
             Device device, const void* owner = nullptr);

  bool serves(const void* ledger) const { return owner_ == nullptr || owner_ == ledger; }

  /// In the order of their declarations.
  const std::vector<Paged>& paged() const { return paged_; }
  /// [slots, shape...] each.
  const Tensors& states() const { return states_; }
  /// Copies a page in all members of a group.
  void copy_page(std::size_t group, std::int64_t from, std::int64_t to) const;
  /// Copies a slot in all states, or if `from` is negative, zeroes `to`.
  void copy_state(std::int64_t from, std::int64_t to) const;

 private:
  /// Members of a group that are alike lie together, so that one kernel copies a page of them all.
  struct Bank {
    std::size_t group = 0;
    /// [members, pages, elements].
    Tensor pages;
  };

  void allocate_pages(const CacheShape& shape, std::span<const std::int64_t> pages, Device device);
  void allocate_states(const CacheShape& shape, std::int64_t slots, Device device);

  const void* owner_;
  std::vector<Bank> banks_;
  /// Likewise: [members, slots, elements].
  Tensors state_banks_;
  std::vector<Paged> paged_;
  Tensors states_;
};

}  // namespace wick
