#pragma once

#include "backends/cuda/kernels/attention/hopper_shared.cuh"
#include "backends/cuda/kernels/attention/schedule.cuh"
#include "backends/cuda/kernels/tma.cuh"

namespace wick::cuda {

/// The warpgroup that feeds a Hopper attention block. Each of its warps has a job of its own, so
/// that none waits behind another's buffer.
template <typename Shared>
class HopperProducer {
 public:
  explicit HopperProducer(const HopperParams& params) : hopper(params), p(params.attention) {}

  void run() const {
    const int warp = uniform(warp_index());
    if (warp == 0) {
      schedule_and_load_queries();
    } else if (warp >= kWarpgroupWarps - Shared::kFinishers) {
      if constexpr (Shared::kFinishers > 0) finish_values(kWarpgroupWarps - 1 - warp);
    } else if (warp == 1) {
      load_blocks<true, Shared::kTransposes>();
    } else if (warp == 2) {
      load_blocks<false, true>();
    }
  }

 private:
  static constexpr int kPanelColumns = Shared::KeyTile::kRowBytes / sizeof(typename Shared::T);
  static constexpr int kKeys = Shared::kKeys;

  static void publish(u32 item, const Work& work) {
    Shared& shared = Shared::get();
    if (lane_index() == 0) shared.known_work(item) = work;
    arrive_as_warp(shared.schedule.filled(item));
  }

  /// The whole warp computes the same, which lets it use the uniform registers: it has few others.
  void schedule_and_load_queries() const {
    const Schedule<Shared::kRows, kKeys> schedule{p, hopper.section_heads};
    u32 item = 0;
    for (u32 number = blockIdx.x; number < hopper.tiles;) {
      if (Work work = schedule[number]; !work.is_empty()) {
        // A tile that sees no key still takes one block, wholly masked, and so needs no special
        // path.
        if (work.end_block == work.first_block) {
          work.end_block = work.first_block + 1;
          work.all_see = {};
          work.sequence.keys = min(work.sequence.keys, work.first_block * kKeys);
        }
        publish(item, work);
        if (lane_index() == 0) load_queries(item, Shared::get().known_work(item));
        __syncwarp();
        Shared::get().schedule.wait_for_room(++item + HopperParams::kMaxTilesAhead -
                                             hopper.tiles_ahead);
      }
      if (hopper.next_tile && lane_index() == 0) number = atomicAdd(hopper.next_tile, 1);
      number = gridDim.x + uniform(number);
    }
    publish(item, {});
  }

  void load_queries(u32 item, const Work& work) const {
    using Tile = typename Shared::QueryTile;
    const int batch = p.query_offsets ? 0 : work.sequence.batch;
    const auto corner = [&](int consumer, int panel) {
      const int query = work.first_query + consumer * Work::queries_per_tile(p, kWgmmaRows);
      return Corner{panel * kPanelColumns, work.first_head, work.sequence.query_start + query,
                    batch};
    };
    if (Shared::kQueryStages == 1 && item > 0) {
#pragma unroll 1
      for (int i = 0; i < Shared::kConsumers * Tile::kPanels; ++i) {
        prefetch_box_to_l2(hopper.q, corner(i / Tile::kPanels, i % Tile::kPanels));
      }
    }
#pragma unroll 1
    for (int consumer = 0; consumer < Shared::kConsumers; ++consumer) {
      auto& ring = Shared::get().queries[consumer];
      ring.wait_for_room(item);
      ring.filled(item).arrive_and_expect(Tile::kBytes);
#pragma unroll 1
      for (int panel = 0; panel < Tile::kPanels; ++panel) {
        load_box(Shared::query_tile(consumer, item).row_start(panel, 0), hopper.q,
                 corner(consumer, panel), ring.filled(item));
      }
    }
  }

  /// Calls `visit(work, first key, item)` for each block of keys of each of this block's tiles.
  static void for_each_block(auto visit) {
    Shared& shared = Shared::get();
    u32 item = 0;
    for (u32 tile = 0;; ++tile) {
      const Work& work = shared.work(tile);
      if (work.is_empty()) return;
#pragma unroll 1
      for (int block = work.first_block; block < work.end_block; ++block)
        visit(work, block * kKeys, item++);
      arrive_as_warp(shared.schedule.emptied(tile));
    }
  }

  // A lane copies each of a tile's boxes, so that their pages are looked up side by side.
  static constexpr int kBoxes = kKeys / Shared::kBoxRows / Shared::kCluster;
  static int row_of_box() {
    return (blockIdx.x % Shared::kCluster * kBoxes + lane_index()) * Shared::kBoxRows;
  }

  Corner corner_of_box(const Work& work, int first_key) const {
    const int key = first_key + row_of_box();
    const Sequence& sequence = work.sequence;
    if constexpr (Shared::kPaged) {
      // A page beyond the cache loads as zeros.
      const bool exists = lane_index() < kBoxes && key < sequence.keys;
      return {0, work.kv_head, key & ((1 << p.page_shift) - 1),
              exists ? sequence.page_of(p, key) : p.pages};
    } else {
      return {0, work.kv_head, sequence.key_start + key, p.key_offsets ? 0 : sequence.batch};
    }
  }

  /// Lane i brings box i, which starts at `row` of the tile, of each panel.
  template <int kLanes, typename Tile>
  static void load_tile(Tile tile, int row, const TensorMap& map, Corner corner, auto& ring,
                        u32 item) {
    ring.wait_for_room(item);
    if (lane_index() == 0) ring.filled(item).arrive_and_expect(Tile::kBytes);
    __syncwarp();
    if (lane_index() >= kLanes) return;
#pragma unroll
    for (int panel = 0; panel < Tile::kPanels; ++panel, corner[0] += kPanelColumns)
      load_box<Shared::kCluster>(tile.row_start(panel, row), map, corner, ring.filled(item));
  }

  template <bool kLoadsKeys, bool kLoadsValues>
  void load_blocks() const {
    for_each_block([&](const Work& work, int first_key, u32 item) {
      const Corner corner = corner_of_box(work, first_key);
      Shared& shared = Shared::get();
      if constexpr (kLoadsKeys)
        load_tile<kBoxes>(Shared::key_tile(item), row_of_box(), hopper.k, corner, shared.keys,
                          item);
      if constexpr (kLoadsValues && Shared::kLoadsTransposed) {
        const int row = blockIdx.x % Shared::kCluster * (Shared::kValueDim / Shared::kCluster);
        load_tile<1>(Shared::transposed_tile(item), row, hopper.v,
                     {first_key, work.kv_head, row, work.sequence.batch}, shared.values, item);
      } else if constexpr (kLoadsValues) {
        load_tile<kBoxes>(Shared::value_tile(item), row_of_box(), hopper.v, corner, shared.values,
                          item);
      }
    });
  }

  static void wipe_row(typename Shared::ValueTile tile, int row) {
#pragma unroll 1
    for (int byte = 0; byte < tile.kPanels * tile.kRowBytes; byte += kVectorBytes) {
      store_shared(tile.at(row, byte), {});
    }
  }

  /// Transposes 32 keys of an 8-bit V, 16 columns at a time.
  ///
  /// ldmatrix transposes pairs of bytes, which leaves a lane with keys 2q, 2q + 1, 2q + 8 and 2q +
  /// 9 of two columns. That is the order in which it holds the scores too, so the keys stay in it.
  /// Half the lanes store their odd column first, which spreads the stores over all banks.
  static void transpose_keys(typename Shared::ValueTile from, typename Shared::TransposedTile to,
                             int first_key) {
    constexpr u32 kEvenBytes = 0x6420;
    constexpr u32 kOddBytes = 0x7531;
    constexpr int kAtOnce = Shared::kValueDim % 64 == 0 ? 4 : 1;
    const int lane = lane_index();
    const u32 first = lane < 16 ? kEvenBytes : kOddBytes;
    const u32 second = first ^ kEvenBytes ^ kOddBytes;
    const u32 target =
        to.at(lane % 8 * 2 + (lane / 8 % 2 ^ lane / 4 % 2), first_key + lane / 16 * 16);
#pragma unroll
    for (int column = 0; column < Shared::kValueDim; column += 16 * kAtOnce) {
      Fragment f[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        f[i] = load_matrices<true>(from.at(first_key + lane, column + 16 * i));
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        store_matrices(
            target + (column + 16 * i) * to.kRowBytes,
            {__byte_perm(f[i][0], f[i][1], first), __byte_perm(f[i][0], f[i][1], second),
             __byte_perm(f[i][2], f[i][3], first), __byte_perm(f[i][2], f[i][3], second)});
      }
    }
  }

  /// A finisher takes 32 keys at a time.
  void finish_values(int finisher) const {
    for_each_block([&](const Work& work, int first_key, u32 item) {
      Shared& shared = Shared::get();
      const KeyRange real{work.some_see.begin, work.sequence.keys};
      shared.values.wait_until_filled(item);
      if constexpr (Shared::kFp8) shared.finished_values.wait_for_room(item);
#pragma unroll 1
      for (int key = finisher * kWarpSize; key < kKeys; key += Shared::kFinishers * kWarpSize) {
        if (const int row = key + lane_index();
            Shared::kRagged && row < kKeys && !real.contains(first_key + row)) {
          wipe_row(Shared::value_tile(item), row);
        }
        __syncwarp();
        if constexpr (Shared::kFp8)
          transpose_keys(Shared::value_tile(item), Shared::transposed_tile(item), key);
      }
      fence_shared_for_async();
      arrive_as_warp(shared.finished_values.filled(item));
      if constexpr (Shared::kFp8) Shared::release(shared.values.emptied(item));
    });
  }

  const HopperParams& hopper;
  const AttentionParams& p;
};

}  // namespace wick::cuda
