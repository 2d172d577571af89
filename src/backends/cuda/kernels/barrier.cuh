#pragma once

#include "backends/cuda/kernels/shared_memory.cuh"

// Hopper's ways for the warps of a block, and the blocks of a cluster, to wait for each other.
namespace wick::cuda {

/// An mbarrier. A phase ends when all expected threads have arrived and all announced bytes landed.
class Barrier {
 public:
  void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
  }

  /// Lane 0 arrives. A branch would make ptxas doubt that the warp stays together.
  void arrive_once() {
    asm volatile(
        "{.reg .pred first; setp.eq.u32 first, %1, 0;"
        " @first mbarrier.arrive.shared::cta.b64 _, [%0];}" ::"r"(address()),
        "r"(lane_index())
        : "memory");
  }

  void arrive_and_expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  /// Arrives at this barrier's twin in a block of the cluster.
  void arrive_in_block(int rank) {
    asm volatile(
        "{.reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1;"
        " mbarrier.arrive.shared::cluster.b64 _, [twin];}" ::"r"(address()),
        "r"(rank)
        : "memory");
  }

  /// A warp arrives once at the twin in each block of the cluster.
  template <int kBlocks>
  void arrive_in_cluster() {
    if constexpr (kBlocks == 1) {
      arrive_once();
    } else if (lane_index() < kBlocks) {
      arrive_in_block(lane_index());
    }
  }

  /// Waits until the latest phase of this parity has ended.
  void wait(u32 parity) {
    asm volatile(
        "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        " @!done bra again;}" ::"r"(address()),
        "r"(parity)
        : "memory");
  }

  u32 address() const { return shared_address(&state_); }

 private:
  u64 state_;
};

/// Hands kStages buffers round between a writer and its readers. Both count the items that have
/// passed, and item i lies in buffer i % kStages.
template <int kStages>
class Ring {
 public:
  static u32 stage(u32 item) { return item % kStages; }

  void init(int writers, int readers) {
    for (Barrier& barrier : filled_) barrier.init(writers);
    for (Barrier& barrier : emptied_) barrier.init(readers);
  }

  Barrier& filled(u32 item) { return filled_[stage(item)]; }
  Barrier& emptied(u32 item) { return emptied_[stage(item)]; }
  void wait_until_filled(u32 item) { filled(item).wait(item / kStages % 2); }
  void wait_for_room(u32 item) { emptied(item).wait(item / kStages % 2 ^ 1); }

 private:
  Barrier filled_[kStages];
  Barrier emptied_[kStages];
};

/// One arrival for a whole warp, once all its lanes have come this far.
inline void arrive_as_warp(Barrier& barrier) {
  __syncwarp();
  barrier.arrive_once();
}

/// Waits at one of the block's 16 plain barriers until `threads` have arrived or wait there.
inline void sync_at(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

inline void arrive_at(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/// Newly made Barriers may be used after this and a wait for the threads that made them.
inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

/// Every thread of the cluster's blocks calls this. It also publishes newly made Barriers.
template <int kBlocks>
void sync_cluster() {
  publish_barriers();
  if constexpr (kBlocks > 1) {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  } else {
    __syncthreads();
  }
}

// A warpgroup gives registers up, or takes those that others gave.

template <int kRegisters>
void shrink_registers_to() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
void grow_registers_to() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace wick::cuda
