#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/collectives.h"
#include "runtime/peers.h"

namespace wick {

/// This process as one of several that work together. Tensors go through NCCL or MPI, and all else
/// over a link to rank 0. Once any rank has failed, every call throws. One thread at a time.
class Ranks {
 public:
  /// Waits for the others. Rank 0 listens where the placement says, unless it brings a listener.
  explicit Ranks(const Placement& placement, Peers::FailureHandler on_failure = {},
                 std::optional<os::Socket> listener = {});
  /// A rank whose peers are imagined, for a dry run. Nothing is exchanged.
  Ranks(int rank, int size);
  /// Waits until the others are done too, unless an exception is on its way.
  ~Ranks();
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;

  /// Opens this rank's device, and the engine for it. "cuda" is the GPU of its local rank.
  void open(std::string_view device);
  void use(Device device, std::unique_ptr<Collectives> collectives);

  int rank() const { return placement_.rank; }
  int size() const { return placement_.size; }
  bool leads() const { return rank() == 0; }
  Device device() const { return device_; }
  /// How many ranks have this very device, this one included.
  int sharers() const { return sharers_; }

  // As in Collectives.
  void all_reduce(const Tensor& x);
  Tensor all_gather(const Tensor& x);
  void broadcast(const Tensor& x, int root);

  /// Every rank's text, in their order. Each waits for all.
  std::vector<std::string> exchange(const std::string& own);
  /// From rank 0 to the others, who get nothing once it has left.
  void announce(std::string_view message);
  std::optional<std::string> await_announcement();

  /// Ends the job for all.
  void fail_all(std::string_view cause);
  void check() const;

 private:
  void open_nccl();
  void on_collectives(const std::function<void(Collectives&)>& work);
  std::string receive(std::size_t peer);

  Placement placement_;
  bool is_on_loopback_ = false;
  Device device_ = Device::cpu();
  int sharers_ = 1;
  /// Guards the pointer below from the thread that aborts.
  std::mutex mutex_;
  std::unique_ptr<Collectives> collectives_;
  std::optional<Peers> peers_;
};

/// Null for a process that works alone.
using SharedRanks = std::shared_ptr<Ranks>;

}  // namespace wick
