#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "wick/tensor.h"

namespace wick {

/// A tensor that a gradient rule needs, or an undefined one.
class Saved {
 public:
  explicit Saved(const Tensor& x);

  /// Detached. Throws if it has been changed since it was saved. As in PyTorch, a leaf that has
  /// been given other data shows those.
  Tensor operator*() const;

  /// Throws if a file has changed that holds any of those which this thread has read since it last
  /// asked. Call it before a gradient that was computed from them is used.
  static void check_files();

  /// Sets the op that this thread's next Saved tensors blame, and returns the one before.
  static std::string_view name_op(std::string_view op);

 private:
  friend class Replay;
  struct Slot;

  std::shared_ptr<Slot> slot_;
};

/// Work whose saved tensors are dropped, and made again once one of them is needed.
class Replay : public std::enable_shared_from_this<Replay> {
 public:
  /// Calls `work` now, and later `again`, which has to record the same ops.
  static void run(const std::function<void()>& work, std::function<void()> again);

  /// Calls the work that it is given, in surroundings such as a setting of its thread.
  using Surroundings = std::function<void(const std::function<void()>& work)>;
  /// Calls `work` in them, and so the second run of any Replay that it starts.
  static void within(const Surroundings& surroundings, const std::function<void()>& work);

  /// Whether this thread is in such a second run, which should have no side effects.
  static bool is_repeating();
  /// A seed from `draw`, or in a second run, the one that the first run had here.
  static std::uint64_t seed(std::uint64_t (*draw)());

 private:
  friend class Saved;
  class Scope;

  void take(const std::shared_ptr<Saved::Slot>& slot);
  void repeat();

  std::function<void()> again_;
  /// During the first run, the Replay around this one.
  Replay* outer_ = nullptr;
  std::vector<std::weak_ptr<Saved::Slot>> slots_;
  std::vector<std::uint64_t> seeds_;
  bool is_repeating_ = false;
  std::size_t next_slot_ = 0;
  std::size_t next_seed_ = 0;
};

}  // namespace wick
