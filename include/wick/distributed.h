#pragma once

#include <memory>
#include <string_view>

#include "wick/export.h"
#include "wick/tensor.h"

namespace wick {

/// The processes that mpirun or torchrun started, each of which is a rank. GPU ranks exchange
/// tensors through NCCL, and CPU ranks through MPI. A process that was started alone is a group of
/// one, so the same program serves both.
///
/// All ranks make the same calls, in the same order, from one thread at a time. The tensors are on
/// `device()`, have one shape and dtype on all ranks, and no gradient is recorded. Once a rank has
/// failed or left, the calls throw.
class WICK_API ProcessGroup {
 public:
  /// Waits for the other ranks, once in a process. "cuda" is the GPU of this rank's number on its
  /// machine. The last copy of a group waits for the others again when it ends.
  explicit ProcessGroup(std::string_view device = "auto");

  int rank() const;
  int size() const;
  Device device() const { return device_; }

  /// Replaces `x` by the sum of all ranks'.
  void all_reduce(const Tensor& x) const;
  /// [size, ...]: every rank's `x`.
  Tensor all_gather(const Tensor& x) const;
  /// Replaces `x` by that of the rank `root`.
  void broadcast(const Tensor& x, int root = 0) const;

  /// Replaces each parameter's gradient by the mean over the ranks, where a missing one counts as
  /// zeros. Small gradients travel together. The first call throws if the ranks' parameters differ.
  void average_gradients(const Tensors& parameters) const;

 private:
  std::shared_ptr<class Ranks> ranks_;
  Device device_;
  mutable bool has_compared_parameters_ = false;
};

}  // namespace wick
