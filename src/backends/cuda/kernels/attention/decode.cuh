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
template <typename T, typename Stored, int kDim, int kKvHeads, int kHeads, int kWarps, Norms kNorms>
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
  using Run = typename Tile::Run;
  using Place = typename Tile::Place;
  static constexpr int kKeys = Params::kTileKeys;
  static constexpr int kThreads = kWarps * kWarpSize;
  /// The columns that a thread merges at a time.
  static constexpr int kWidth =
      kHeads * kDim >= 4 * kThreads ? 4 : (kHeads * kDim >= 2 * kThreads ? 2 : 1);
  static constexpr bool kHasCodes = !kSame<Stored, T>;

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
        kv_head_(first_head() / (p.rotary.heads / kKvHeads)),
        splits_(
            clamp<int>(ceil_div(ceil_div(end_, kKeys) - begin_ / kKeys, kWarps), 1, gridDim.y)) {}

  /// Looked up a tile ahead of its use, so that nothing waits for it.
  int page_of(int key) const {
    return key < end_ ? p.block_table[sequence() * p.table_batch_stride +
                                      (key >> p.page_shift) * p.table_page_stride]
                      : 0;
  }
  int row_of(int key, int page) const {
    return clamp(page, 0, p.pages - 1) << p.page_shift | (key & ((1 << p.page_shift) - 1));
  }

  /// Loads those of a tile's keys or values that `is_wanted(key)`, and zeros for the others.
  auto from_cache(const void* cache, const void* scales, int row, auto is_wanted) const {
    constexpr int kStride = kKvHeads * kDim;
    const u64 first = u64{static_cast<u32>(row)} * kStride;
    const Stored* tile = static_cast<const Stored*>(cache) + first;
    const bf16* tile_scales = static_cast<const bf16*>(scales) + first / kScaleGroup;
    return [=, this](Place own, Place further, Run& run) {
      // Apart, the part that is a constant ends up in the instructions.
      const u32 at = own.key * kStride + kv_head_ * kDim + own.element;
      for (Piece& piece : run) piece = {};
      if (is_wanted(own.key + further.key)) {
        Piece::load(tile + at, tile_scales + at / kScaleGroup,
                    further.key * kStride + further.element, run);
      }
    };
  }
  /// The slots of keys that are not seen may hold anything, as their scores are replaced.
  auto cached_keys(int first_key, int row) const {
    return from_cache(p.rotary.key_cache, p.rotary.key_scales, row,
                      [is_any = first_key < end_](int /*key*/) { return is_any; });
  }
  /// The new one is left out.
  auto cached_values(int first_key, int row) const {
    return from_cache(p.rotary.value_cache, p.rotary.value_scales, row,
                      [low = begin_ - first_key, high = end_ - 1 - first_key](int key) {
                        return key >= low && key < high;
                      });
  }

  /// The registers hold too few codes to keep the memory busy. A lane asks for one key or value.
  void prefetch_tile(int first_key, int page) const {
    const int key = lane_index() % kKeys;
    if (first_key + key >= end_) return;
    const bool is_key = lane_index() < kKeys;
    const i64 first = (i64{row_of(first_key + key, page)} * kKvHeads + kv_head_) * kDim;
    const auto* head =
        static_cast<const Stored*>(is_key ? p.rotary.key_cache : p.rotary.value_cache) + first;
#pragma unroll
    for (int at = 0; at < kDim; at += 64 / sizeof(Stored)) prefetch_line(head + at);
    prefetch_line(static_cast<const bf16*>(is_key ? p.rotary.key_scales : p.rotary.value_scales) +
                  first / kScaleGroup);
  }

  auto from_new(const T* head, int first_key) const {
    return [=, this](Place own, Place further, Run& run) {
      if (first_key + own.key + further.key != end_ - 1) return;
      const int element = own.element + further.element;
#pragma unroll
      for (int i = 0; i < Tile::kRun; ++i)
        run[i] = *reinterpret_cast<const Piece*>(head + element + i * Tile::kWidth);
    };
  }

  void finish_scores(float (&scores)[4], int first_key) const {
#pragma unroll
    for (float& score : scores) score *= p.scale;
    if (p.softcap > 0) {
#pragma unroll
      for (float& score : scores) score = p.softcap * tanhf(__fdividef(score, p.softcap));
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int key = first_key + row_of_thread(i / 2);
      scores[i] = key >= begin_ && key < end_ ? scores[i] * kLog2E : -kInfinity;
    }
  }

  void attend() const {
    __shared__ alignas(kVectorBytes) typename Heads::Rows new_rows;
    const int stride = splits_ * kWarps * kKeys;
    int first_key = (begin_ / kKeys + split() * kWarps + warp_index()) * kKeys;
    const int first_row = row_of(first_key, page_of(first_key));
    int next_page = page_of(first_key + stride);
    const bool stores = split() == 0 && first_head() * kKvHeads == kv_head_ * p.rotary.heads;
    const int cache_row = stores ? p.rotary.cache_rows[sequence()] : -1;
    const Heads heads(p.rotary, sequence(), first_head(), kv_head_);
    Tile tile;
    tile.load_keys(cached_keys(first_key, first_row));
    tile.load_values(cached_values(first_key, first_row));
    if constexpr (kHasCodes) prefetch_tile(first_key + stride, next_page);

    wait_for_inputs();
    heads.store(new_rows, cache_row);
    __syncthreads();
#pragma unroll 1
    for (; first_key < end_; first_key += stride) {
      if (first_key + kKeys >= end_) {
        tile.load_keys(from_new(new_rows[Heads::kKey], first_key));
        tile.load_values(from_new(new_rows[Heads::kValue], first_key));
      }
      const bool goes_on = first_key + stride < end_;
      float scores[4] = {};
      tile.multiply_keys(new_rows[min(Tile::g(), kHeads - 1)], scores);
      const int row = row_of(first_key + stride, next_page);
      if (goes_on) {
        next_page = page_of(first_key + 2 * stride);
        tile.load_keys(cached_keys(first_key + stride, row));
      }
      finish_scores(scores, first_key);
      tile.add_values(scores);
      if (!goes_on) break;
      tile.load_values(cached_values(first_key + stride, row));
      if constexpr (kHasCodes) prefetch_tile(first_key + 2 * stride, next_page);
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
