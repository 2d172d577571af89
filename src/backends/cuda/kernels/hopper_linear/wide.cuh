#pragma once

#include "backends/cuda/kernels/hopper_linear/pipeline.cuh"

namespace wick::cuda {

/// For so many slots that the arithmetic takes the time. Each multiprocessor has one persistent
/// block. Its multipliers only round their products into shared memory and go on to the next tile,
/// while a third warpgroup finishes them from there.
template <typename Roles>
class WideLinear {
 public:
  using Params = HopperLinearParams;

  static void run(const Params& p) {
    if (threadIdx.x == 0) {
      control().rings.init();
      control().staged.init(Roles::kMultipliers / kWarpSize, kWarpgroupWarps);
    }
    sync_cluster<Roles::kBlocks>();
    begin_product(p.reads_early);
    Roles roles(p, staged()[1].base, control().rings);
    if (const int warpgroup = warpgroup_index(); warpgroup < 2) {
      grow_registers_to<184>();
      for_each_place(p, [&](const Place& place, u32 turn) {
        roles.multiply(place, [&](const auto& sums) { stage(sums, turn); });
      });
    } else if (warpgroup == 2) {
      shrink_registers_to<88>();
      wait_for_inputs();
      for_each_place(p, [&](const Place& place, u32 turn) { finish(p, place, turn); });
    } else {
      shrink_registers_to<56>();
      if (warp_index() % kWarpgroupWarps == 0) {
        for_each_place(p, [&](const Place& place, u32 /*turn*/) {
          if (lane_index() == 0) roles.load_weights(place);
        });
      } else if (warp_index() % kWarpgroupWarps == 1) {
        wait_for_inputs();
        for_each_place(p, [&](const Place& place, u32 /*turn*/) {
          if (lane_index() == 0) roles.load_inputs(place);
        });
      }
    }
    // A block's barriers have to outlive the other block's arrivals.
    if constexpr (Roles::kBlocks > 1) sync_cluster<Roles::kBlocks>();
  }

 private:
  using T = typename Roles::T;
  /// [slots, rows].
  using Staged = PanelTile<Roles::kMostSlots, Params::kTileRows * sizeof(T)>;

  struct Control {
    typename Roles::Rings rings;
    Ring<1> staged;
  };
  static_assert(sizeof(Control) <= Params::kControlBytes);

  static Staged staged() { return {shared_address(dynamic_shared)}; }
  static Control& control() {
    return *reinterpret_cast<Control*>(dynamic_shared + Staged::kBytes + Roles::kTileBytes);
  }

  /// Calls `visit(place, turn)` on the block's share. The next task is fetched meanwhile.
  static void for_each_place(const Params& p, auto visit) {
    const int columns = ceil_div(p.tiles, Roles::kBlocks);
    const auto place_at = [&](int index) -> Place {
      if (index >= p.tasks.count * columns) return {};
      const int first = index / (p.task_group * columns) * p.task_group;
      const int tasks = min(p.task_group, p.tasks.count - first);
      const int within = index - first * columns;
      return {task_at(p.tasks, first + within % tasks),
              static_cast<int>(within / tasks * Roles::kBlocks + blockIdx.x % Roles::kBlocks), 0,
              Roles::panels(p)};
    };
    int index = blockIdx.x / Roles::kBlocks;
    Place next = place_at(index);
#pragma unroll 1
    for (u32 turn = 0;; ++turn) {
      Place place = next;
      place.task.count = uniform(place.task.count);
      if (place.task.count == 0) return;  // The empty tasks come last.
      next = place_at(index += gridDim.x / Roles::kBlocks);
      visit(place, turn);
    }
  }

  template <int N>
  static void stage(const float (&sums)[N], u32 turn) {
    control().staged.wait_for_room(turn);
    const u32 own = staged().at(lane_index() % 8 + lane_index() / 16 * 8,
                                (warp_index() * kMmaRows + lane_index() / 8 % 2 * 8) * sizeof(T));
#pragma unroll
    for (int i = 0; i < N; i += 8)
      store_matrices<true>(own + 2 * i * Staged::kRowBytes, to_operand<T>(&sums[i]));
    arrive_as_warp(control().staged.filled(turn));
  }

  static void finish(const Params& p, const Place& place, u32 turn) {
    control().staged.wait_until_filled(turn);
    Roles::template finish<kWarpgroupSize, 8, 2>(
        p, place, threadIdx.x % kWarpgroupSize, 0, 1, [](int slot, int row) {
          return to_floats<T, 8>(shared_at<Packed<T, 8>>(staged().at(slot, row * sizeof(T))));
        });
    arrive_as_warp(control().staged.emptied(turn));
  }
};

}  // namespace wick::cuda
