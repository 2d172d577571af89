#pragma once

#include "backends/cuda/kernels/hopper_linear/pipeline.cuh"

namespace wick::cuda {

/// For a tile that several blocks share, by the first of them: how many have stored their sums, and
/// then how many more have seen that all had. The last leaves it at 0.
__device__ u32 tile_arrivals[HopperLinearParams::kMaxSharingBlocks];

/// For so few slots that reading the weights takes the time. The steps of all tiles form one line,
/// of which each block takes an equal stretch, so that the multiprocessors read from start to end
/// whatever the matrix's shape. Blocks that share a tile meet at their end, and add up their sums
/// in a fixed order. A stack has a block for each task and tile.
template <typename Roles>
class NarrowLinear {
 public:
  using Params = HopperLinearParams;

  static void run(const Params& p) {
    auto& rings = *reinterpret_cast<typename Roles::Rings*>(dynamic_shared + Roles::kTileBytes);
    if (threadIdx.x == 0) rings.init();
    sync_cluster<1>();
    begin_product(p.reads_early);
    const NarrowLinear block(p);
    if (block.task_.count == 0) return;

    Roles roles(p, shared_address(dynamic_shared), rings);
    if (warpgroup_index() < 2) {
      block.multiply(roles);
    } else if (threadIdx.x == Roles::kMultipliers) {
      block.for_each_place([&](const Place& place) { roles.load_weights(place); });
    } else if (threadIdx.x == Roles::kMultipliers + kWarpSize) {
      prefetch_map(p.x);
      wait_for_inputs();
      block.for_each_place([&](const Place& place) { roles.load_inputs(place); });
    }
  }

 private:
  static constexpr int kWidth = 8;
  /// As many as the registers hold the sharers' sums of.
  static constexpr int kSlotsAtOnce = Roles::kMostSlots > 32 ? 2 : 1;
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
      Sums& own =
          stays_here ? *reinterpret_cast<Sums*>(dynamic_shared) : sums_of(number_, place.tile);
      roles.multiply(place, [&](const auto& sums) { store(sums, own); });
      wait_for_inputs();
      if (!is_shared(place.tile)) {
        Roles::template finish<Roles::kMultipliers, kWidth, kSlotsAtOnce>(
            p, place, threadIdx.x, 0, 1,
            [&](int slot, int row) { return load_floats<float, kWidth>(own[slot], row); });
      } else if (threadIdx.x == 0) {
        asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(&arrivals_at(place.tile)) : "memory");
      }
    });
    const int first = begin_ / steps_;
    const int last = (end_ - 1) / steps_;
    const int own = warpgroup_index() == 0 ? first : last;
    if (is_shared(own)) finish_share(own, first == last ? 2 : 1);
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
      asm volatile("ld.acquire.gpu.u32 %0, [%1];"
                   : "=r"(seen)
                   : "l"(&arrivals_at(tile))
                   : "memory");
    sync_at(2 + warpgroup_index() - own, warpgroups * kWarpgroupSize);
    if (leads) atomicInc(&arrivals_at(tile), 2 * sharers - 1);

    // The next kernel's fetches make each trip to memory slow, so all loads start together.
    const auto finish = [&]<int kAtOnce>(int rounds) {
      const auto add_up = [&](int slot, int row) {
        Vec<float, kWidth> total{};
        for (int round = 0; round < rounds; ++round) {
#pragma unroll
          for (int i = 0; i < kAtOnce; ++i) {
            const int sharer = round * kAtOnce + i;
            const Vec<float, kWidth> part = load_floats<float, kWidth>(
                sums_of(first + min(sharer, sharers - 1), tile)[slot], row);
#pragma unroll
            for (int j = 0; j < kWidth; ++j) total[j] += sharer < sharers ? part[j] : 0;
          }
        }
        return total;
      };
      Roles::template finish<kWarpgroupSize, kWidth, kSlotsAtOnce>(
          p, {task_, tile}, threadIdx.x % kWarpgroupSize, number_ - first + own * sharers,
          warpgroups * sharers, add_up);
    };
    constexpr int kUsual = Roles::Finish::kGated ? 3 : 6;
    if (sharers <= kUsual) return finish.template operator()<kUsual>(1);
    finish.template operator()<kUsual>(ceil_div(sharers, kUsual));
  }

  const Params& p;
  /// Of a tile.
  int steps_;
  /// Among the task's blocks, and where its stretch of the line lies.
  int number_, begin_, end_;
  Task task_;
};

}  // namespace wick::cuda
