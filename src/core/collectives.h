#pragma once

#include <string>

#include "wick/tensor.h"

namespace wick {

/// What an engine such as NCCL or MPI does for several ranks. Each rank makes the same calls in the
/// same order, with contiguous tensors on its device that are not empty. The work is queued as a
/// kernel is, and can be captured.
class Collectives {
 public:
  virtual ~Collectives() = default;

  /// Sums in place, in a float dtype, i32 or i64.
  virtual void all_reduce(const Tensor& x) = 0;
  /// `out` is [ranks, ...].
  virtual void all_gather(const Tensor& x, const Tensor& out) = 0;
  virtual void broadcast(const Tensor& x, int root) = 0;

  // Any thread may call these two.

  /// What went wrong with work that was queued, such as a broken link. Usually empty.
  virtual std::string fault() { return {}; }
  /// Ends all waiting for other ranks, for good.
  virtual void abort() = 0;
};

}  // namespace wick
