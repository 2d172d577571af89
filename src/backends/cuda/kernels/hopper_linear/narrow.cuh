#pragma once

#include "backends/cuda/kernels/hopper_linear/pipeline.cuh"

namespace wick::cuda {

/// For a tile that several blocks share, by the first of them: how many have stored their sums, and
/// then how many more have seen that all had. The last leaves it at 0.
__device__ u32 tile_arrivals[HopperLinearParams::kMaxSharingBlocks];

#ifdef STAMP
__device__ u32 g_count;
__device__ u64 g_stamps[4][264][8];
__shared__ int g_launch;
inline void stamp(int i) {
  if (g_launch < 0 || g_launch >= 4) return;
  u64 t; asm volatile("mov.u64 %0, %globaltimer;" : "=l"(t));
  g_stamps[g_launch][blockIdx.x][i] = t;
  u32 sm; asm volatile("mov.u32 %0, %smid;" : "=r"(sm));
  g_stamps[g_launch][blockIdx.x][7] = sm;
}
inline void first_stamp() {
  g_launch = -1;
  if (gridDim.x != 264 && gridDim.x != 132) return;
  g_launch = int(atomicAdd(&g_count, 1) / gridDim.x) - STAMP;
  stamp(0);
  if (g_launch == 30) for (int l = 0; l < 4; ++l) { u64* s = g_stamps[l][blockIdx.x];
    printf("ST %llu %d %d %llu %llu %llu %llu %llu %llu %llu\n", (u64)&g_count, l, blockIdx.x, s[7], s[0], s[1], s[2], s[3], s[4], s[5]); }
}
#else
inline void stamp(int) {}
inline void first_stamp() {}
#endif
/// For so few slots that reading the weights takes the time. The steps of all tiles form one line,
/// of which each block takes an equal stretch, so all multiprocessors read from start to end
/// whatever the matrix's shape. Blocks that share a tile meet at their end, and add up their sums
/// in a fixed order. A stack has a block for each task and tile.
template <typename Roles>
class NarrowLinear {
 public:
  using Params = HopperLinearParams;

  static void run(const Params& p) {
    auto& rings = *reinterpret_cast<typename Roles::Rings*>(dynamic_shared + Roles::kTileBytes);
    if (threadIdx.x == 0) { rings.init(); first_stamp(); }
    sync_cluster<1>();
    begin_product(p.reads_early);
    const NarrowLinear block(p);
    if (block.task_.count == 0) return;

    Roles roles(p, shared_address(dynamic_shared), rings);
    if (warpgroup_index() < 2) {
      block.multiply(roles);
    } else if (threadIdx.x == Roles::kMultipliers) {
      block.for_each_place([&](const Place& place) { roles.load_weights(place); });
      stamp(2);
    } else if (threadIdx.x == Roles::kMultipliers + kWarpSize) {
      wait_for_inputs();
      stamp(1);
      block.for_each_place([&](const Place& place) { roles.load_inputs(place); });
    }
  }

 private:
  /// [slots, rows]. The padding is against bank conflicts.
  using Sums = float[Roles::kMostSlots][Params::kTileRows + 4];
  static_assert(sizeof(Sums) == Params::sums_bytes(Roles::kMostSlots) &&
                sizeof(Sums) <= Roles::kTileBytes &&
                sizeof(typename Roles::Rings) <= Params::kControlBytes);

  explicit NarrowLinear(const Params& params)
      : p(params),
        steps_(ceil_div(Roles::panels(p), Roles::kStepPanels)),
        number_(blockIdx.x % p.task_blocks),
        begin_(start_of(number_)),
        end_(start_of(number_ + 1)),
        task_(task_at(p.tasks, blockIdx.x / p.task_blocks)) {
    task_.count = uniform(task_.count);
  }

  /// The first blocks have one step more than the others.
  int start_of(int block) const { return block * p.block_steps + min(block, p.longer_blocks); }
  int block_with(int step) const {
    return max(step / (p.block_steps + 1), (step - p.longer_blocks) / p.block_steps);
  }

  void for_each_place(auto visit) const {
#pragma unroll 1
    for (int tile = begin_ / steps_; tile * steps_ < end_; ++tile) {
      visit({task_, tile, max(begin_ - tile * steps_, 0) * Roles::kStepPanels,
             min((end_ - tile * steps_) * Roles::kStepPanels, Roles::panels(p))});
    }
  }

  bool is_shared(int tile) const { return tile * steps_ < begin_ || (tile + 1) * steps_ > end_; }

  /// A block has room for its first tile's, and for one other's.
  Sums& sums_of(int block, int tile) const {
    return static_cast<Sums*>(p.sums)[2 * block + (start_of(block) < tile * steps_)];
  }

  void multiply(Roles& roles) const {
    for_each_place([&](const Place& place) {
      // When the last tile is done, the pipeline's room is free.
      const bool stays_here = (place.tile + 1) * steps_ == end_ && !is_shared(place.tile);
      Sums& own = stays_here ? *reinterpret_cast<Sums*>(dynamic_shared) : sums_of(number_, place.tile);
      roles.multiply(place, [&](const auto& sums) { store(sums, own); });
      wait_for_inputs();
      if (!is_shared(place.tile)) {
        Roles::template finish<Roles::kMultipliers>(
            p, place, threadIdx.x, 0, 1,
            [&](int slot, int row) { return load_floats<float, 8>(own[slot], row); });
      } else if (threadIdx.x == 0) {
        asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(&arrivals_at(place.tile)) : "memory");
      }
    });
    if (threadIdx.x == 0) stamp(3);
    const int first = begin_ / steps_;
    const int last = (end_ - 1) / steps_;
    const int own = warpgroup_index() == 0 ? first : last;
    if (is_shared(own)) finish_share(own, first == last ? 2 : 1);
    if (threadIdx.x % 128 == 0) stamp(4 + threadIdx.x / 128);
  }

  template <int N>
  static void store(const float (&sums)[N], Sums& target) {
    sync_at(1, Roles::kMultipliers);  // Both warpgroups are done with what lay there.
#pragma unroll
    for (int i = 0; i < N; ++i) {
      target[first_column_of_thread() + column_of(i)]
            [warp_index() * kMmaRows + row_of_thread(half_of(i))] = sums[i];
    }
    sync_at(1, Roles::kMultipliers);
  }

  u32& arrivals_at(int tile) const { return tile_arrivals[block_with(tile * steps_)]; }

  /// By one warpgroup, of which so many of the block's take this tile.
  void finish_share(int tile, int warpgroups) const {
    const int first = block_with(tile * steps_);
    const int sharers = block_with((tile + 1) * steps_ - 1) + 1 - first;
    const int own = warpgroups == 1 ? 0 : warpgroup_index();
    const bool leads = threadIdx.x % kWarpgroupSize == 0 && own == 0;
    for (u32 seen = 0; leads && seen < sharers;)
      asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(&arrivals_at(tile)) : "memory");
    sync_at(2 + warpgroup_index() - own, warpgroups * kWarpgroupSize);
    if (leads) atomicInc(&arrivals_at(tile), 2 * sharers - 1);

    const auto add_up = [&](int slot, int row) {
      Vec<float, 8> total{};
#pragma unroll 4
      for (int block = first; block < first + sharers; ++block) {
        const Vec<float, 8> part = load_floats<float, 8>(sums_of(block, tile)[slot], row);
#pragma unroll
        for (int i = 0; i < 8; ++i) total[i] += part[i];
      }
      return total;
    };
    Roles::template finish<kWarpgroupSize>(p, {task_, tile}, threadIdx.x % kWarpgroupSize,
                                           number_ - first + own * sharers, warpgroups * sharers,
                                           add_up);
  }

  const Params& p;
  /// Of a tile.
  int steps_;
  /// Among the task's blocks, and where its stretch of the line lies.
  int number_, begin_, end_;
  Task task_;
};

}  // namespace wick::cuda
