#pragma once

#include "backends/cuda/kernels/cluster.cuh"
#include "backends/cuda/kernels/hopper_linear/pipeline.cuh"

namespace wick::cuda {

/// For so few slots that reading the weights takes the time. A cluster takes one task and one tile,
/// and its blocks share out the depth, so that even a small matrix keeps the whole GPU reading.
/// They add up their sums through shared memory, always in the same order.
template <typename Roles>
class NarrowLinear {
 public:
  using Params = HopperLinearParams;

  static void run(const Params& p) {
    auto& rings = *reinterpret_cast<typename Roles::Rings*>(dynamic_shared + Roles::kTileBytes);
    if (threadIdx.x == 0) rings.init();
    sync_cluster<1>();
    begin_product(p.reads_early);
    const Place place = own_place(p);
    if (place.task.count == 0) return;

    Roles roles(p, shared_address(dynamic_shared), rings);
    if (warpgroup_index() < 2) {
      roles.multiply(place, [](const auto& sums) { stage(sums); });
    } else if (threadIdx.x == Roles::kMultipliers) {
      roles.load_weights(place);
    } else if (threadIdx.x == Roles::kMultipliers + kWarpSize) {
      wait_for_inputs();
      roles.load_inputs(place);
    }
    __syncwarp();
    wait_for_inputs();
    Cluster::sync();
    Roles::template finish<Params::kNarrowThreads>(p, place, threadIdx.x, Cluster::rank(),
                                                   Cluster::size(), add_up);
    // A block's sums have to outlive the others' reads.
    if (Cluster::size() > 1) Cluster::sync();
  }

 private:
  /// [slots, rows], padded against bank conflicts. They take the place of the pipeline's tiles.
  using Staged = float[Roles::kMostSlots][Params::kTileRows + 4];
  static_assert(sizeof(Staged) <= Roles::kTileBytes &&
                sizeof(typename Roles::Rings) <= Params::kControlBytes);

  static Staged& staged() { return *reinterpret_cast<Staged*>(dynamic_shared); }

  static Place own_place(const Params& p) {
    const int panels = Roles::panels(p);
    const int steps = ceil_div(panels, Roles::kStepPanels);
    const auto edge = [&](int rank) {
      return min(rank * steps / Cluster::size() * Roles::kStepPanels, panels);
    };
    Task task = task_at(p.tasks, Cluster::index() / p.tiles);
    task.count = uniform(task.count);
    return {task, Cluster::index() % p.tiles, edge(Cluster::rank()), edge(Cluster::rank() + 1)};
  }

  template <int N>
  static void stage(const float (&sums)[N]) {
    sync_at(1, Roles::kMultipliers);  // The other warpgroup is done with the tiles too.
#pragma unroll
    for (int i = 0; i < N; ++i) {
      staged()[first_column_of_thread() + column_of(i)]
              [warp_index() * kMmaRows + row_of_thread(half_of(i))] = sums[i];
    }
  }

  static Vec<float, 8> add_up(int slot, int row) {
    auto* own = reinterpret_cast<Vec<float, 8>*>(&staged()[slot][row]);
    if (Cluster::size() == 1) return *own;
    Vec<float, 8> sums{};
#pragma unroll 4
    for (int rank = 0; rank < Cluster::size(); ++rank) {
      const Vec<float, 8> part = *Cluster::twin(own, rank);
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[i] += part[i];
    }
    return sums;
  }
};

}  // namespace wick::cuda
