#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/link.h"
#include "runtime/placement.h"

namespace wick {

/// A rank's links: all the others' for rank 0, and rank 0's for the others. A thread watches them,
/// so that every rank learns of any one's failure, whatever it is waiting for.
class Peers {
 public:
  struct Failure {
    std::string reason;
    bool is_known_to_first_rank = true;
  };
  /// Called once, on any thread, after the other ranks have been told.
  using FailureHandler = std::function<void(const Failure&)>;

  /// The thread asks `find_fault` now and then. An answer is treated as `fail_exchange` would.
  Peers(const Placement& placement, std::vector<Link> links, FailureHandler on_failure,
        std::function<std::string()> find_fault);
  /// Says goodbye, and waits for the peers' goodbyes or a failure.
  ~Peers();
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;

  /// To each peer.
  void send(std::string_view message);
  /// Nothing once that peer has said goodbye.
  std::optional<std::string> receive(std::size_t peer);

  /// Notes one more step that all ranks have to take. It is a failure if a peer leaves without it.
  void begin_joint_step() { ++joint_steps_; }
  /// Ends the job for all.
  void fail_all(std::string_view cause);
  /// The same for an error of NCCL's or MPI's. Another rank's end would cause one too, and can take
  /// longer to show on its link, so this first waits a few seconds for that better explanation.
  void fail_exchange(std::string_view cause);
  /// Throws after any rank's failure.
  void check() const;

 private:
  struct Peer {
    Peer(Link joined, int peer_rank) : link(std::move(joined)), rank(peer_rank) {}

    Link link;
    int rank;
    std::timed_mutex sending;
    /// The watcher's own.
    std::chrono::nanoseconds silence{0};
    // Under `mutex_`.
    std::deque<std::string> inbox;
    /// How many joint steps it had taken when it said goodbye.
    std::optional<std::int64_t> left_after;
  };

  void watch();
  void listen_to(Peer& peer);
  void post(Peer& peer, Link::Kind kind, std::string_view body);
  void lose(const Peer& peer, std::string_view how);
  void spread(const Failure& failure);

  int rank_;
  std::chrono::seconds patience_;
  FailureHandler on_failure_;
  std::function<std::string()> find_fault_;
  std::deque<Peer> peers_;
  std::atomic<std::int64_t> joint_steps_ = 0;
  /// A second failure waits until the first has been handled.
  std::mutex spreading_;
  mutable std::mutex mutex_;
  std::condition_variable has_news_;
  std::optional<std::string> failure_;
  bool is_leaving_ = false;
  std::thread watcher_;
};

}  // namespace wick
