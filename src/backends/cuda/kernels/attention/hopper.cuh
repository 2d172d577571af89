#pragma once

#include "backends/cuda/kernels/attention/hopper_producer.cuh"
#include "backends/cuda/kernels/attention/output.cuh"

namespace wick::cuda {

/// A warpgroup that computes 64 query rows of each of its block's tiles.
///
/// Each step issues Q Kᵀ for the next block of keys and P V for the last one, and finds the maxima
/// of the first while the second runs. The steps go on across tiles, so the tensor cores never
/// drain. The consumers issue in turns, which puts one's softmax under the others' products.
template <typename Shared, typename Scores, typename Out>
class HopperConsumer {
 public:
  HopperConsumer(const AttentionParams& params, int index) : p(params), index_(index) {}

  void run() {
    if (shared().work(0).is_empty()) return;
    if (index_ == Shared::kConsumers - 1) pass_turn();
    Tile tile = start_tile();
    wait_for_turn();
    multiply_keys();
    pass_turn();
    wait_for_products<0>(s_);
    score(tile);
    weigh();

    while (true) {
      Decay decay;
#pragma unroll 1
      while (tile.block < tile.work.end_block) {
        multiply_both(decay);
        decay = score(tile);
        finish_values();
        weigh();
      }
      const Softmax finished = softmax_;
      decay.apply(out_);
      if (shared().work(++tile_).is_empty()) {
        multiply_values();
        finish_values();
        store(finished);
        return;
      }
      tile = start_tile();
      multiply_both({});
      score(tile);
      finish_values();
      weigh();
      store(finished);
    }
  }

 private:
  using T = typename Shared::T;

  using Softmax = OnlineSoftmax<Scores::kScaled, T>;
  static constexpr int kKeys = Shared::kKeys;
  static constexpr int kDepth = kWgmmaDepthBytes / sizeof(T);

  /// What the steps need of their Work, in registers.
  struct Tile {
    Work work;
    Scores scoring;
    /// The next block of keys.
    int block;
  };

  static Shared& shared() { return Shared::get(); }
  int warp_row() const { return index_ * kWgmmaRows + warp_index() % kWarpgroupWarps * kMmaRows; }

  // Barrier 0 belongs to __syncthreads.
  void wait_for_turn() const { sync_at(1 + index_, 2 * kWarpgroupSize); }
  void pass_turn() const {
    arrive_at(index_ + 1 == Shared::kConsumers ? 1 : 2 + index_, 2 * kWarpgroupSize);
  }

  Tile start_tile() {
    const Work& work = shared().known_work(tile_);
    softmax_ = Softmax(work.scales.score);
    const Tile tile{work, Scores(p, work, warp_row()), work.first_block};
    queries_ = Shared::query_tile(index_, tile_).base;
    shared().queries[index_].wait_until_filled(tile_);
    return tile;
  }

  void multiply_keys() {
    const typename Shared::QueryTile q{queries_};
    const auto k = Shared::key_tile(item_);
    shared().keys.wait_until_filled(item_);
    begin_products(s_);
#pragma unroll
    for (int depth = 0; depth < Shared::kDim; depth += kDepth) {
      Wgmma<T, kKeys>::template multiply<Depth::across, Depth::across>(
          s_, descriptor<T, Depth::across>(q, 0, depth), descriptor<T, Depth::across>(k, 0, depth),
          depth > 0);
    }
    commit_products();
  }

  /// For the block before `item_`.
  void multiply_values() {
    const u32 item = item_ - 1;
    (Shared::kFinishers > 0 ? shared().finished_values : shared().values).wait_until_filled(item);
    begin_products(out_, weights_);
#pragma unroll
    for (int key = 0; key < kKeys; key += kDepth) {
      constexpr Depth kWay = Shared::kFp8 ? Depth::across : Depth::down;
      const u64 v = Shared::kFp8 ? descriptor<T, kWay>(Shared::transposed_tile(item), 0, key)
                                 : descriptor<T, kWay>(Shared::value_tile(item), 0, key);
      Wgmma<T, Shared::kValueDim>::template multiply<kWay>(out_, weights_[key / kDepth], v, true);
    }
    commit_products();
  }

  /// Returns when the scores are there, while P V still runs.
  void multiply_both(const Decay& decay) {
    wait_for_turn();
    multiply_keys();
    decay.apply(out_);
    multiply_values();
    pass_turn();
    wait_for_products<1>(s_);
  }

  Decay score(Tile& tile) {
    Shared::release(shared().keys.emptied(item_));
    const int first_key = tile.block++ * kKeys;
    if (tile.block == tile.work.end_block) shared().queries[index_].emptied(tile_).arrive_once();
    tile.scoring.apply(p, tile.work, first_key, s_);
    return softmax_.raise(s_);
  }

  void finish_values() {
    pin(s_);
    wait_for_products<0>(out_, weights_);
    if constexpr (Shared::kTransposes) {
      shared().finished_values.emptied(item_ - 1).arrive_once();
    } else {
      Shared::release(shared().values.emptied(item_ - 1));
    }
  }

  /// Ends a step.
  void weigh() {
    ++item_;
    softmax_.weigh(s_);
#pragma unroll
    for (int key = 0; key < kKeys; key += kDepth)
      weights_[key / kDepth] = to_operand<T>(&s_[key / 2]);
  }

  /// Stores the tile before `tile_`, and clears the accumulators for the next.
  void store(const Softmax& softmax) {
    store_output<Out>(p, shared().known_work(tile_ - 1), warp_row(), 0, softmax, out_);
    arrive_as_warp(shared().schedule.emptied(tile_ - 1));
    clear(out_);
  }

  const AttentionParams& p;
  const int index_;
  /// How many tiles, and how many blocks of keys, came before the current ones.
  u32 tile_ = 0;
  u32 item_ = 0;
  u32 queries_ = 0;
  Softmax softmax_;
  float s_[kKeys / 2];
  Fragment weights_[kKeys / kDepth];
  float out_[Shared::kValueDim / 2] = {};
};

/// Flash attention for Hopper: one persistent block for each multiprocessor, made of a producer
/// warpgroup and two or three consumers, which get nearly all its registers.
template <typename Shared, typename Scores, typename Out, int kProducerRegisters>
struct HopperAttention {
  using Params = HopperParams;
  static constexpr int kRegistersAtLaunch = 512 / (Shared::kConsumers + 1) / 8 * 8;
  static constexpr int kConsumerRegisters =
      kRegistersAtLaunch + (kRegistersAtLaunch - kProducerRegisters) / Shared::kConsumers / 8 * 8;

  static void run(const Params& params) {
    release_next_kernel();
    if (threadIdx.x == 0) Shared::get().init();
    sync_cluster<Shared::kCluster>();
    wait_for_inputs();
    if (const int warpgroup = warpgroup_index(); warpgroup == 0) {
      shrink_registers_to<kProducerRegisters>();
      HopperProducer<Shared>(params).run();
    } else {
      grow_registers_to<kConsumerRegisters>();
      HopperConsumer<Shared, Scores, Out>(params.attention, warpgroup - 1).run();
    }
    // A block's barriers have to outlive the other blocks' arrivals.
    if constexpr (Shared::kCluster > 1) sync_cluster<Shared::kCluster>();
  }
};

}  // namespace wick::cuda
