#pragma once

#include "cuda/kernels/attention/output.cuh"
#include "cuda/kernels/shared_tile.cuh"

namespace wick::cuda {

enum class Paging { none, by_block, by_key };

/// Flash attention on mma.sync, for prefill and for decode alike: decode is a tile of one warp,
/// with the heads packed into its rows and the keys split between blocks.
///
/// Each warp owns kWarpTiles × 16 query rows. Shared memory holds Q, then rings of kStages K tiles
/// and kStages V tiles. Loads alternate between K and V, and each is issued as soon as the barrier
/// before it has freed its buffer. Blocks along y take kValueDim columns of V each.
template <typename T, int kDim, int kValueDim, typename Scores, Paging kPaging, int kWarps,
          int kWarpTiles, int kKeys, int kStages>
class MmaAttention {
 public:
  using Params = AttentionParams;

  static void run(const Params& p) {
    begin_kernel();
    // Late tiles have the most keys under a causal mask, so they go first.
    const u32 tiles = ceil_div(p.max_queries, Work::queries_per_tile(p, kRows));
    const u32 head_groups = p.heads / p.packed_heads;
    const u32 rest = blockIdx.x / tiles / head_groups;
    const Work work = Work::at<kRows, kKeys>(p, Sequence::at(p, rest / p.splits),
                                             blockIdx.x / tiles % head_groups,
                                             tiles - 1 - blockIdx.x % tiles, rest % p.splits);
    if (!work.is_empty()) MmaAttention(p, work).attend();
  }

 private:
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kRows = kWarps * kWarpTiles * kMmaRows;
  static constexpr bool kPaged = kPaging != Paging::none;
  using QueryTile = SharedTile<kRows, kDim>;
  using KeyTile = SharedTile<kKeys, kDim>;
  using ValueTile = SharedTile<kKeys, kValueDim>;
  using ScoreTiles = float[kWarpTiles][kKeys / 2];
  using OutputTiles = float[kWarpTiles][ValueTile::kPaddedColumns / 2];
  static_assert(kArch >= 80 || kStages == 1);

  MmaAttention(const Params& params, const Work& work)
      : p(params), work_(work), kv_head_(work.kv_head(p)) {}

  static int warp_row(int tile) { return (warp_index() * kWarpTiles + tile) * kMmaRows; }
  static QueryTile queries() { return {shared_address(dynamic_shared)}; }
  static KeyTile keys(u32 block) { return KeyTile{queries()[1].base}[block % kStages]; }
  static ValueTile values(u32 block) {
    return ValueTile{KeyTile{queries()[1].base}[kStages].base}[block % kStages];
  }
  static int first_value_column() { return blockIdx.y * kValueDim; }

  void load_queries() const {
    TileLoader<T, QueryTile, kThreads> loader;
    loader.start(queries(), [&](int first, int more) {
      const QueryRow row = work_.row(p, first + more);
      return SourceRow<T>{work_.sequence.query_row<const T>(p.q, row.query, row.head), row.valid};
    });
    loader.finish(queries());
  }

  /// Looked up a block ahead of its use, so that no load waits for its address.
  int page_of_block(int block) const {
    const bool needed = kPaging == Paging::by_block && block < work_.end_block;
    return needed ? work_.sequence.page_of(p, block * kKeys) : 0;
  }

  /// Keys that no row sees load as zeros: their slots may hold NaN, and 0 × NaN is NaN.
  auto rows_of(const SequencesRef& x, int block, int first_column) const {
    return [=, &x, this](int first, int more) {
      const auto address = [&](int page, int key) {
        return work_.sequence.key_row<const T, kPaged>(p, x, page, key, kv_head_) + first_column;
      };
      const int key = block * kKeys + first + more;
      const bool valid = work_.some_see.contains(key);
      if constexpr (kPaging == Paging::by_key) {
        return SourceRow<T>{address(valid ? work_.sequence.page_of(p, key) : 0, key), valid};
      } else {
        return SourceRow<T>{address(page_, key - more) + more * x.row_stride, valid};
      }
    };
  }

  void start_keys(int block) {
    page_ = next_page_;
    next_page_ = page_of_block(block + 1);
    if (block < work_.end_block) key_loader_.start(keys(block), rows_of(p.k, block, 0));
    commit_copies();
  }

  void start_values(int block) {
    if (block < work_.end_block) {
      const int columns = kValueDim < 256 ? kValueDim : p.value_dim - first_value_column();
      value_loader_.start(values(block), rows_of(p.v, block, first_value_column()), columns);
    }
    commit_copies();
  }

  static void wait_for_oldest_tile() {
    wait_for_copies<2 * kStages - 2>();
    __syncthreads();
  }

  static void multiply_keys(KeyTile k, ScoreTiles& s) {
#pragma unroll
    for (int depth = 0; depth < KeyTile::kPaddedColumns; depth += kMmaDepth) {
      Fragment q[kWarpTiles];
#pragma unroll
      for (int tile = 0; tile < kWarpTiles; ++tile)
        q[tile] = queries().a_with_depth_across(warp_row(tile), depth);
#pragma unroll
      for (int key = 0; key < kKeys; key += 16) {
        const Fragment b = k.b_with_depth_across(key, depth);
#pragma unroll
        for (int tile = 0; tile < kWarpTiles; ++tile) mma<T>(&s[tile][key / 2], q[tile], b);
      }
    }
  }

  static void multiply_values(const ScoreTiles& s, ValueTile v, OutputTiles& out) {
#pragma unroll
    for (int key = 0; key < kKeys; key += kMmaDepth) {
      Fragment weights[kWarpTiles];
#pragma unroll
      for (int tile = 0; tile < kWarpTiles; ++tile)
        weights[tile] = to_operand<T>(&s[tile][key / 2]);
#pragma unroll
      for (int column = 0; column < ValueTile::kPaddedColumns; column += 16) {
        const Fragment b = v.b_with_depth_down(key, column);
#pragma unroll
        for (int tile = 0; tile < kWarpTiles; ++tile)
          mma<T>(&out[tile][column / 2], weights[tile], b);
      }
    }
  }

  void attend() {
    next_page_ = page_of_block(work_.first_block);
    load_queries();
    start_keys(work_.first_block);
#pragma unroll 1
    for (int ahead = 1; ahead < kStages; ++ahead) {
      start_values(work_.first_block + ahead - 1);
      start_keys(work_.first_block + ahead);
    }

    Scores scoring[kWarpTiles];
    OnlineSoftmax<Scores::kScaled> softmax[kWarpTiles];
    OutputTiles out = {};
#pragma unroll
    for (int tile = 0; tile < kWarpTiles; ++tile) {
      scoring[tile] = Scores(p, work_, warp_row(tile));
      softmax[tile] = OnlineSoftmax<Scores::kScaled>(p.scale);
    }

#pragma unroll 1
    for (int block = work_.first_block; block < work_.end_block; ++block) {
      key_loader_.finish(keys(block));
      wait_for_oldest_tile();
      start_values(block + kStages - 1);
      ScoreTiles s = {};
      multiply_keys(keys(block), s);
#pragma unroll
      for (int tile = 0; tile < kWarpTiles; ++tile) {
        scoring[tile].apply(p, work_, p.scale, block * kKeys, s[tile]);
      }

      value_loader_.finish(values(block));
      wait_for_oldest_tile();
      start_keys(block + kStages);
#pragma unroll
      for (int tile = 0; tile < kWarpTiles; ++tile) {
        softmax[tile].absorb(s[tile]);
        softmax[tile].rescale(out[tile]);
      }
      multiply_values(s, values(block), out);
    }
    wait_for_copies<0>();

#pragma unroll
    for (int tile = 0; tile < kWarpTiles; ++tile) {
      store_output<T>(p, work_, warp_row(tile), first_value_column(), softmax[tile], out[tile]);
    }
  }

  const Params& p;
  const Work work_;
  const int kv_head_;
  /// Of the newest K tile, whose V tile comes next, and of the one after it.
  int page_ = 0;
  int next_page_ = 0;
  TileLoader<T, KeyTile, kThreads> key_loader_;
  TileLoader<T, ValueTile, kThreads> value_loader_;
};

}  // namespace wick::cuda
