#pragma once

#include "backends/cuda/kernels/attention/decode_heads.cuh"
#include "backends/cuda/kernels/attention/decode_tile.cuh"
#include "backends/cuda/kernels/attention/params.h"
#include "backends/cuda/kernels/streaming.cuh"

namespace wick::cuda {

/// For each sequence and group of heads, how many splits are done. The last one leaves it at 0.
__device__ u32 finished_splits[DecodeParams::kMaxSplitRows];

/// All of a decode step between its QKV and its output projection: norms, rotation, the write to
/// the cache, and attention. Each is too short to hide a kernel's latency, so they are one kernel,
/// which fetches its first keys and values while the projection in front still runs.
///
/// Blocks along x take kHeads heads that share a KV head, along y a split of the keys, and along z
/// a sequence. A short sequence uses only the first splits. Whichever ends last merges them all.
template <typename T, typename Stored, int kDim, int kHeads, int kWarps, Norms kNorms>
class DecodeAttention {
 public:
  using Params = DecodeParams;

  static void run(const Params& p) {
    release_next_kernel();
    if (!p.reads_early) wait_for_inputs();
    DecodeAttention block(p);
    if (split() < block.splits_) block.attend();
  }

 private:
  using Tile = DecodeTile<T, Stored, kDim>;
  using Heads = NewHeads<T, Stored, kDim, kHeads, kWarps, kNorms>;
  using Piece = typename Tile::Piece;
  static constexpr int kKeys = Params::kTileKeys;
  static constexpr int kThreads = kWarps * kWarpSize;
  /// The columns that a thread merges at a time.
  static constexpr int kWidth =
      kHeads * kDim >= 4 * kThreads ? 4 : (kHeads * kDim >= 2 * kThreads ? 2 : 1);
  static constexpr float kLog2E = 1.44269504F;

  /// A weighted mean over some of the keys, and the logarithm to the base 2 of their weights' sum.
  struct Part {
    Vec<float, kWidth> mean;
    float log_weight;
  };

  static int first_head() { return blockIdx.x * kHeads; }
  static int split() { return blockIdx.y; }
  static int sequence() { return blockIdx.z; }

  explicit DecodeAttention(const Params& params)
      : p(params),
        end_(clamp(p.key_lengths[sequence()], 0, p.max_keys)),
        begin_(max(end_ - p.window, 0)),
        kv_head_(first_head() / (p.rotary.heads / p.rotary.kv_heads)),
        splits_(
            clamp<int>(ceil_div(ceil_div(end_, kKeys) - begin_ / kKeys, kWarps), 1, gridDim.y)) {}

  /// The row in the cache of the tile that starts with this key.
  int find_tile(int first_key) const {
    if (first_key >= end_) return 0;
    const int page = p.block_table[sequence() * p.table_batch_stride +
                                   (first_key >> p.page_shift) * p.table_page_stride];
    return clamp(page, 0, p.pages - 1) << p.page_shift | (first_key & ((1 << p.page_shift) - 1));
  }

  /// The new key is left out. Those that are not seen load as zeros, since their slots may hold
  /// NaN.
  auto from_cache(const void* cache, const void* scales, int first_key, int row) const {
    const int stride = p.rotary.kv_heads * kDim;
    const u64 first = i64{row} * stride + kv_head_ * kDim;
    const Stored* tile = static_cast<const Stored*>(cache) + first;
    const bf16* tile_scales = static_cast<const bf16*>(scales) + first / kScaleGroup;
    return [=, this](int key, int element, Piece& piece) {
      const bool is_seen = first_key + key >= begin_ && first_key + key < end_ - 1;
      // Apart, the part that is a constant ends up in the instructions.
      const u32 offset = key * stride;
      piece = is_seen ? Piece::load(tile + offset, tile_scales + offset / kScaleGroup, u32(element))
                      : Piece{};
    };
  }
  auto cached_keys(int first_key, int row) const {
    return from_cache(p.rotary.key_cache, p.rotary.key_scales, first_key, row);
  }
  auto cached_values(int first_key, int row) const {
    return from_cache(p.rotary.value_cache, p.rotary.value_scales, first_key, row);
  }

  auto from_new(const T* head, int first_key) const {
    return [=, this](int key, int element, Piece& piece) {
      if (first_key + key == end_ - 1) piece = *reinterpret_cast<const Piece*>(head + element);
    };
  }

  void finish_scores(float (&scores)[4], int first_key) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float score = scores[i] * p.scale;
      if (p.softcap > 0) score = p.softcap * tanhf(__fdividef(score, p.softcap));
      const int key = first_key + row_of_thread(i / 2);
      scores[i] = key >= begin_ && key < end_ ? score * kLog2E : -kInfinity;
    }
  }

  void attend() const {
    __shared__ alignas(kVectorBytes) typename Heads::Rows new_rows;
    const int stride = splits_ * kWarps * kKeys;
    int first_key = (begin_ / kKeys + split() * kWarps + warp_index()) * kKeys;
    const int first_row = find_tile(first_key);
    int next_row = find_tile(first_key + stride);
    const bool stores =
        split() == 0 && first_head() * p.rotary.kv_heads == kv_head_ * p.rotary.heads;
    const int cache_row = stores ? p.rotary.cache_rows[sequence()] : -1;
    const Heads heads(p.rotary, sequence(), first_head(), kv_head_);
    Tile tile;
    tile.load_keys(cached_keys(first_key, first_row));
    tile.load_values(cached_values(first_key, first_row));

    wait_for_inputs();
    heads.store(new_rows, cache_row);
    __syncthreads();
#pragma unroll 1
    for (; first_key < end_; first_key += stride) {
      if (first_key + kKeys >= end_) {
        tile.load_keys(from_new(new_rows[Heads::kKey], first_key));
        tile.load_values(from_new(new_rows[Heads::kValue], first_key));
      }
      const int row = next_row;
      next_row = find_tile(first_key + 2 * stride);
      float scores[4] = {};
      tile.multiply_keys(new_rows[min(Tile::g(), kHeads - 1)], scores);
      tile.load_keys(cached_keys(first_key + stride, row));
      finish_scores(scores, first_key);
      tile.add_values(scores);
      tile.load_values(cached_values(first_key + stride, row));
    }
    merge_warps(tile);
    if (splits_ > 1 && is_last_split()) merge_splits();
  }

  /// Joins `count` parts, of which kAtOnce are fetched together.
  template <int kAtOnce>
  static Part merge(int count, auto fetch) {
    Vec<float, kWidth> sums{};
    float top = -kInfinity;
    float total = 0;
#pragma unroll 1
    for (int first = 0; first < count; first += kAtOnce) {
      Part parts[kAtOnce];
      const float old_top = top;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) parts[i] = fetch(min(first + i, count - 1));
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) top = fmaxf(top, parts[i].log_weight);
      const float base = top == -kInfinity ? 0 : top;
      const float kept = fast_exp2(old_top - base);
      total *= kept;
#pragma unroll
      for (int j = 0; j < kWidth; ++j) sums[j] *= kept;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const float weight = first + i < count ? fast_exp2(parts[i].log_weight - base) : 0;
        total += weight;
#pragma unroll
        for (int j = 0; j < kWidth; ++j) sums[j] += weight * parts[i].mean[j];
      }
    }
#pragma unroll
    for (int j = 0; j < kWidth; ++j) sums[j] = total == 0 ? 0 : __fdividef(sums[j], total);
    return {sums, top + __log2f(total)};
  }

  /// Calls `visit(head of the block's, head of all sequences', column)` on this thread's share.
  void for_each_piece(auto visit) const {
#pragma unroll 1
    for (int at = threadIdx.x * kWidth; at < kHeads * kDim; at += kThreads * kWidth) {
      visit(at / kDim, i64{sequence()} * p.rotary.heads + first_head() + at / kDim, at % kDim);
    }
  }

  void store_result(int head, i64 row, int column, Part whole) const {
    if (p.sinks && whole.log_weight > -kInfinity) {
      const float share =
          __frcp_rn(1 + fast_exp2(p.sinks[first_head() + head] * kLog2E - whole.log_weight));
#pragma unroll
      for (int j = 0; j < kWidth; ++j) whole.mean[j] *= share;
    }
    store_floats<T>(p.rotary.rotated_q, row * kDim + column, whole.mean);
  }

  void merge_warps(const Tile& tile) const {
    __shared__ alignas(kVectorBytes) float means[kWarps][kHeads][kDim];
    __shared__ float log_weights[kWarps][kHeads];
    tile.store(means[warp_index()], log_weights[warp_index()]);
    __syncthreads();
    for_each_piece([&](int head, i64 row, int column) {
      const Part part = merge<kWarps>(kWarps, [&](int warp) {
        return Part{load_floats<float, kWidth>(means[warp][head], column), log_weights[warp][head]};
      });
      if (splits_ == 1) return store_result(head, row, column, part);
      const i64 place = row * gridDim.y + split();
      store_floats<float>(p.split_out, place * kDim + column, part.mean);
      if (column == 0) p.split_log_weights[place] = part.log_weight;
    });
  }

  /// For the whole block. If so, it may read what the others have stored.
  bool is_last_split() const {
    __syncthreads();
    u32 before = 0;
    if (threadIdx.x == 0) {
      asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;"
                   : "=r"(before)
                   : "l"(&finished_splits[sequence() * gridDim.x + blockIdx.x]), "r"(splits_ - 1)
                   : "memory");
    }
    return __syncthreads_or(before == splits_ - 1);
  }

  void merge_splits() const {
    for_each_piece([&](int head, i64 row, int column) {
      const Part whole = merge<16>(splits_, [&](int other) {
        const i64 place = row * gridDim.y + other;
        return Part{load_floats<float, kWidth>(p.split_out, place * kDim + column),
                    p.split_log_weights[place]};
      });
      store_result(head, row, column, whole);
    });
  }

  const Params& p;
  /// The keys that the new token sees, of which its own is the last.
  int end_, begin_;
  int kv_head_, splits_;
};

}  // namespace wick::cuda
