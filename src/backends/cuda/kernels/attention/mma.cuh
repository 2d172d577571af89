#pragma once

#include "backends/cuda/kernels/attention/output.cuh"
#include "backends/cuda/kernels/tile_loader.cuh"

namespace wick::cuda {

enum class Paging { none, by_block, by_key };

/// Flash attention on mma.sync, for prefill and for decode alike: decode is a tile of one warp,
/// with the heads packed into its rows and the keys split between blocks.
///
/// Each warp owns kWarpTiles × 16 query rows. Shared memory holds Q, then rings of kStages K tiles
/// and kStages V tiles. Loads alternate between K and V, and each is issued as soon as the barrier
/// before it has freed its buffer. Blocks along y take kValueDim columns of V each.
/// kSwizzled chooses the layout that cp.async fills faster, for rows of whole panels.
///
/// For wide values, kSlices warps have the same rows, and take some of the columns each. With
/// kLatent, the values are the keys' first columns, and have no tiles of their own.
template <typename T, typename Stored, int kDim, int kValueDim, typename Scores, Paging kPaging,
          int kWarps, int kWarpTiles, int kKeys, int kStages, bool kSwizzled, int kSlices,
          bool kLatent>
class MmaAttention {
 public:
  using Params = AttentionParams;

  static void run(const Params& p) {
    release_next_kernel();
    if constexpr (kLatent && kWarps == 1 && kPaging == Paging::by_block) prefetch_keys(p);
    wait_for_inputs();
    if (threadIdx.x == 0) {
      const Work work = own_work(p);
      const Sequence& sequence = work.sequence;
      control() = {
          work, sequence.key_head<const Stored, kPaged>(p.k, work.kv_head),
          sequence.key_head<const Stored, kPaged>(p.v, work.kv_head) + first_value_column()};
    }
    __syncthreads();
    if (!control().work.is_empty()) MmaAttention(p).attend();
  }

 private:
  static constexpr int kThreads = kWarps * kSlices * kWarpSize;
  static constexpr int kWarpColumns = kValueDim / kSlices;
  static constexpr int kRows = kWarps * kWarpTiles * kMmaRows;
  static constexpr bool kPaged = kPaging != Paging::none;
  template <int kTileRows, int kColumns>
  using Tile =
      Choose<kSwizzled, PanelTile<kTileRows, 2 * kColumns>, PaddedTile<kTileRows, 2 * kColumns>>;
  using QueryTile = Tile<kRows, kDim>;
  using KeyTile = Tile<kKeys, kDim>;
  using ValueTile = Choose<kLatent, KeyTile, Tile<kKeys, kValueDim>>;
  static constexpr int kTileBytes =
      QueryTile::kBytes + kStages * (KeyTile::kBytes + (kLatent ? 0 : ValueTile::kBytes));

  using ScoreTiles = float[kWarpTiles][kKeys / 2];
  using OutputTiles = float[kWarpTiles][Tile<kKeys, kWarpColumns>::kBytesAcross / 4];
  static_assert(TileLoader<T, KeyTile, kThreads, Stored>::kIsAsync || kStages == 1);
  static_assert(!kSwizzled || kWarps * kSlices > 1, "a pass of the loader has to cover eight rows");

  /// What all threads need alike. Shared memory holds it for them, since registers are short.
  struct Control {
    Work work;
    const Stored* keys;
    const Stored* values;
  };

  static Control& control() {
    static_assert(sizeof(Control) <= Params::kControlBytes);
    return *reinterpret_cast<Control*>(dynamic_shared + kTileBytes);
  }

  static Work own_work(const Params& p) {
    // Late tiles have the most keys under a causal mask, so they go first.
    const u32 tiles = ceil_div(p.max_queries, Work::queries_per_tile(p, kRows));
    const u32 head_groups = p.heads / p.packed_heads;
    const u32 rest = blockIdx.x / tiles / head_groups;
    return Work::at<kRows, kKeys>(p, Sequence::at(p, rest / p.splits),
                                  blockIdx.x / tiles % head_groups, tiles - 1 - blockIdx.x % tiles,
                                  rest % p.splits);
  }

  /// Small kernels run in front of a latent decode step. Lists that are not complete yet would only
  /// make this fetch the wrong keys.
  static void prefetch_keys(const Params& p) {
    constexpr int kAhead = 4;
    const Work work = own_work(p);
    const auto* head = work.sequence.key_head<const Stored, true>(p.k, work.kv_head);
#pragma unroll
    for (int block = work.first_block; block < work.first_block + kAhead; ++block) {
      if (block >= work.end_block) return;
      const int page = work.sequence.page_of(p, block * kKeys);
      prefetch_to_l2(head + offset_of_key<true>(p, p.k, page, block * kKeys),
                     kKeys * kDim * sizeof(Stored));
    }
  }

  explicit MmaAttention(const Params& params) : p(params), work_(control().work) {}

  static int warp_row(int tile) { return (warp_index() / kSlices * kWarpTiles + tile) * kMmaRows; }
  static int warp_column() { return warp_index() % kSlices * kWarpColumns; }
  static QueryTile queries() { return {shared_address(dynamic_shared)}; }
  static KeyTile keys(u32 block) { return KeyTile{queries()[1].base}[block % kStages]; }
  static ValueTile values(u32 block) {
    return ValueTile{KeyTile{queries()[1].base}[kLatent ? 0 : kStages].base}[block % kStages];
  }
  static int first_value_column() { return blockIdx.y * kValueDim; }

  void load_queries() const {
    TileLoader<T, QueryTile, kThreads> loader;
    loader.start(queries(), kDim, [&](int first, int more) {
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
  auto rows_of(const SequencesRef& x, const Stored* head, int block) const {
    const KeyRange seen = work_.some_see;
    const int first_key = block * kKeys;
    if constexpr (kPaging == Paging::by_key) {
      return [=, &x, this](int first, int more) {
        const int key = first_key + first + more;
        const int page = seen.contains(key) ? work_.sequence.page_of(p, key) : 0;
        return SourceRow<Stored>{head + offset_of_key<true>(p, x, page, key), seen.contains(key)};
      };
    } else {
      return StridedRows<Stored>{head + offset_of_key<kPaged>(p, x, page_, first_key), x.row_stride,
                                 seen.begin - first_key, seen.end - first_key};
    }
  }

  void start_keys(int block) {
    page_ = next_page_;
    next_page_ = page_of_block(block + 1);
    if (block < work_.end_block)
      key_loader_.start(keys(block), kDim, rows_of(p.k, control().keys, block), p.k.data,
                        p.k.scales);
    commit_copies();
  }

  void start_values(int block) {
    if (!kLatent && block < work_.end_block) {
      const int columns =
          kValueDim < Params::kMaxValueColumns ? kValueDim : p.value_dim - first_value_column();
      value_loader_.start(values(block), columns, rows_of(p.v, control().values, block), p.v.data,
                          p.v.scales);
    }
    commit_copies();
  }

  static void wait_for_oldest_tile() {
    wait_for_copies<2 * kStages - 2>();
    __syncthreads();
  }

  static void multiply_keys(KeyTile k, ScoreTiles& s) {
#pragma unroll
    for (int depth = 0; depth < kDim; depth += kMmaDepth) {
      Fragment q[kWarpTiles];
#pragma unroll
      for (int tile = 0; tile < kWarpTiles; ++tile)
        q[tile] = load_a<Depth::across>(queries(), warp_row(tile), depth);
#pragma unroll
      for (int key = 0; key < kKeys; key += 16) {
        const Fragment b = load_b<Depth::across>(k, key, depth);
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
      for (int column = 0; column < kWarpColumns; column += 16) {
        const Fragment b = load_b<Depth::down>(v, warp_column() + column, key);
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

    OnlineSoftmax<Scores::kScaled, T> softmax[kWarpTiles];
    OutputTiles out = {};
#pragma unroll
    for (int tile = 0; tile < kWarpTiles; ++tile) {
      softmax[tile] = OnlineSoftmax<Scores::kScaled, T>(work_.scales.score);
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
        if (!Scores::kScaled && !work_.needs_masking(block * kKeys, kKeys)) break;
        Scores(p, work_, warp_row(tile)).apply(p, work_, block * kKeys, s[tile]);
      }

      if constexpr (!kLatent) {
        value_loader_.finish(values(block));
        wait_for_oldest_tile();
        start_keys(block + kStages);
      }
#pragma unroll
      for (int tile = 0; tile < kWarpTiles; ++tile) {
        softmax[tile].raise(s[tile]).apply(out[tile]);
      }
#pragma unroll
      for (int tile = 0; tile < kWarpTiles; ++tile) softmax[tile].weigh(s[tile]);
      multiply_values(s, values(block), out);
      if constexpr (kLatent) {
        __syncthreads();
        start_keys(block + kStages);
      }
    }
    wait_for_copies<0>();

#pragma unroll
    for (int tile = 0; tile < kWarpTiles; ++tile) {
      store_output<T>(p, work_, warp_row(tile), first_value_column() + warp_column(), softmax[tile],
                      out[tile]);
    }
  }

  const Params& p;
  const Work& work_;
  /// Of the newest K tile, whose V tile comes next, and of the one after it.
  int page_ = 0;
  int next_page_ = 0;
  TileLoader<T, KeyTile, kThreads, Stored> key_loader_;
  TileLoader<T, ValueTile, kThreads, Stored> value_loader_;
};

}  // namespace wick::cuda
