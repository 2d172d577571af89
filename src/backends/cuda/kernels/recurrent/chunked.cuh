#pragma once

#include "backends/cuda/kernels/recurrent/gates.cuh"
#include "backends/cuda/kernels/tensor_cores.cuh"
#include "backends/cuda/kernels/tile_loader.cuh"

// Linear attention over prompts, on tensor cores. All that does not depend on the state is worked
// out for all chunks at once, and only the rest goes from chunk to chunk. See Params::Chunk.
namespace wick::cuda {

/// What the two kernels share.
template <typename T, int kDim, bool kDeltaRule>
struct Chunks {
  using Params = LinearAttentionParams;
  using Head = RecurrentHead<T, kDim, kDeltaRule>;
  static constexpr int kTokens = Params::kChunk;
  static constexpr int kSquares = kTokens / kMmaRows;
  using KeyTile = PanelTile<kTokens, kDim * sizeof(T)>;
  using SquareTile = PanelTile<kTokens, kTokens * sizeof(T)>;
  /// A warp's 16 rows of a product with a column for each token.
  using TokenSums = float[kTokens / 2];

  /// Rows from `count` on become zeros, which leave the state as it is.
  template <typename Tile>
  static void load(Tile tile, int columns, const T* rows, i64 stride, int count) {
    TileLoader<T, Tile, Params::kChunkThreads> loader;
    loader.start(tile, columns, StridedRows<T>{rows, stride, 0, count});
    loader.finish(tile);
  }
};

/// A block takes a chunk and a head, and a warp 16 of the tokens.
template <typename T, int kDim, bool kDeltaRule>
class SolveChunk : Chunks<T, kDim, kDeltaRule> {
  using Base = Chunks<T, kDim, kDeltaRule>;
  using Base::kSquares, Base::kTokens;
  using typename Base::Head, typename Base::KeyTile, typename Base::TokenSums;

 public:
  using Params = LinearAttentionParams;

  static void run(const Params& p) {
    __shared__ Tokens tokens;
    begin_kernel();
    const Run own(p.sequences, kTokens, blockIdx.x / p.heads);
    const RecurrentSequence sequence(p.sequences, own.sequence);
    const int first = sequence.first + own.index * kTokens;
    const int count = min(sequence.end - first, kTokens);
    if (count <= 0) return;
    const Head head(p, blockIdx.x % p.heads);
    Params::Chunk& chunk = p.chunks[blockIdx.x];
    Base::load(keys(), kDim, head.key(first), p.k.token_stride, count);
    Base::load(queries(), kDim, head.query(first), p.q.token_stride, count);
    commit_copies();
    if (warp_index() == 0) find_gates(head, first, count, tokens);
    wait_for_copies<0>();
    __syncthreads();
    find_scales(head, tokens, chunk.scales);
    __syncthreads();

    TokenSums likeness;
    weigh_products(queries(), tokens.query_scales, tokens, likeness);
    if constexpr (kDeltaRule) {
      solve(tokens, count, likeness, chunk);
    } else {
#pragma unroll
      for (int i = 0; i < kTokens / 2; i += 2) {
        *reinterpret_cast<u32*>(&chunk.answer[own_row(i)][own_column(i)]) =
            pack<T>(likeness[i], likeness[i + 1]);
      }
    }
  }

 private:
  struct Tokens {
    /// The decay from the chunk's start, as a logarithm to the base 2.
    float log_decays[kTokens];
    float gains[kTokens];
    /// Of a token's row and of its column in a product with the keys. The last is a row's too.
    float query_scales[kTokens], key_scales[kTokens], update_scales[kTokens];
  };
  /// Its rows are padded against bank conflicts. Two take the place of the tiles.
  using Triangle = float[kTokens][kTokens + 4];
  static_assert(2 * KeyTile::kBytes <= Params::solving_bytes(kDim) &&
                2 * sizeof(Triangle) <= Params::solving_bytes(kDim));

  static KeyTile keys() { return {shared_address(dynamic_shared)}; }
  static KeyTile queries() { return keys()[1]; }
  static int own_row(int i) { return warp_index() * kMmaRows + row_of_thread(half_of(i)); }
  static int own_column(int i) { return first_column_of_thread() + column_of(i); }

  /// By one warp.
  static void find_gates(const Head& head, int first, int count, Tokens& tokens) {
    // The state is gone long before, and sums that stay small keep their differences exact.
    constexpr float kLeastLogDecay = -40;
    typename Head::Gates gates[2] = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (const int token = i * kWarpSize + lane_index(); token < count)
        gates[i] = head.gates(first + token);
    }
    float before = 0;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float so_far =
          before + warp_running_sum(Maximum::of(gates[i].log_decay * kLog2E, kLeastLogDecay));
      tokens.log_decays[i * kWarpSize + lane_index()] = so_far;
      tokens.gains[i * kWarpSize + lane_index()] = gates[i].gain;
      before = __shfl_sync(kAllLanes, so_far, kWarpSize - 1);
    }
  }

  /// A thread takes a token's key or its query.
  static void find_scales(const Head& head, Tokens& tokens, Params::Chunk::Scales& scales) {
    const int token = threadIdx.x % kTokens;
    const bool is_query = threadIdx.x >= kTokens;
    float squares = 0;
    if constexpr (kDeltaRule) {
#pragma unroll 4
      for (int column = 0; column < kDim; column += 8) {
        const auto x = to_floats<T, 8>(
            shared_at<Packed<T, 8>>(keys()[is_query].at(token, column * sizeof(T))));
#pragma unroll
        for (int i = 0; i < 8; ++i) squares += x[i] * x[i];
      }
    }
    const float so_far = tokens.log_decays[token];
    const float in_all = tokens.log_decays[kTokens - 1];
    if (is_query) {
      tokens.query_scales[token] = head.query_scale(squares);
      scales.asked[token] = head.query_scale(squares) * fast_exp2(so_far);
      return;
    }
    const float scale = kDeltaRule ? head.key_scale(squares) : tokens.gains[token];
    tokens.key_scales[token] = scale;
    tokens.update_scales[token] = scale * tokens.gains[token];
    scales.recalled[token] = scale * fast_exp2(so_far);
    scales.kept[token] = scale * fast_exp2(in_all - so_far);
    if (token == 0) scales.decay = fast_exp2(in_all);
  }

  /// The products of this warp's rows with the keys up to theirs, scaled and decayed.
  static void weigh_products(KeyTile rows, const float* row_scales, const Tokens& tokens,
                             TokenSums& sums) {
    clear(sums);
#pragma unroll
    for (int depth = 0; depth < kDim; depth += kMmaDepth) {
      const Fragment a = load_a<Depth::across>(rows, warp_index() * kMmaRows, depth);
#pragma unroll
      for (int square = 0; square < kSquares; ++square) {
        if (square <= warp_index())
          mma<T>(&sums[8 * square], a, load_b<Depth::across>(keys(), square * kMmaRows, depth));
      }
    }
#pragma unroll
    for (int i = 0; i < kTokens / 2; ++i) {
      const int row = own_row(i);
      const int column = own_column(i);
      const float decay = fast_exp2(tokens.log_decays[row] - tokens.log_decays[column]);
      sums[i] = column <= row ? sums[i] * row_scales[row] * tokens.key_scales[column] * decay : 0;
    }
  }

  /// The solution is (I + A)⁻¹ times the gains, where A holds how each update meets the earlier
  /// ones, and the answer is the likeness times that. Both come by substitution, in f32: when keys
  /// are alike, a series in the powers of A would lose all its digits, and a product of the two
  /// rounded factors several.
  static void solve(const Tokens& tokens, int count, const TokenSums& likeness,
                    Params::Chunk& chunk) {
    auto* const triangles = reinterpret_cast<Triangle*>(dynamic_shared);
    TokenSums a;
    weigh_products(keys(), tokens.update_scales, tokens, a);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kTokens / 2; i += 2) {
      store_floats<float, 2>(triangles[0][own_row(i)], own_column(i), {a[i], a[i + 1]});
      store_floats<float, 2>(triangles[1][own_row(i)], own_column(i),
                             {likeness[i], likeness[i + 1]});
    }
    __syncthreads();
    if (const int row = threadIdx.x - kTokens; row >= 0) {
      find_answer(triangles[0], triangles[1][row], tokens, min(count, (row | (kWarpSize - 1)) + 1),
                  chunk.answer[row]);
    } else {
      find_solution(triangles[0], tokens, count, chunk);
    }
  }

  /// One row, which has nothing from column `count` on.
  static void find_answer(const Triangle& triangle, const float* likeness, const Tokens& tokens,
                          int count, void* answer) {
    Vec<float, kTokens> own = load_floats<float, kTokens>(likeness, 0);
#pragma unroll
    for (int row = kTokens - 1; row >= 0; --row) {
      if (row / kMmaRows * kMmaRows < count) {
#pragma unroll
        for (int first = 0; first < row; first += 4) {
          const auto factors = load_floats<float, 4>(triangle[row], first);
#pragma unroll
          for (int i = 0; i < 4 && first + i < row; ++i) own[first + i] -= factors[i] * own[row];
        }
      }
      own[row] *= tokens.gains[row];
    }
    store_floats<T>(answer, 0, own);
  }

  /// A thread takes a column.
  static void find_solution(const Triangle& triangle, const Tokens& tokens, int count,
                            Params::Chunk& chunk) {
    float column[kTokens];
#pragma unroll
    for (int row = 0; row < kTokens; ++row) {
      Vec<float, 4> sums{row == threadIdx.x ? tokens.gains[threadIdx.x] : 0};
      if (row / kMmaRows * kMmaRows < count) {
#pragma unroll
        for (int first = 0; first < row; first += 4) {
          const auto factors = load_floats<float, 4>(triangle[row], first);
#pragma unroll
          for (int i = 0; i < 4 && first + i < row; ++i) sums[i] -= factors[i] * column[first + i];
        }
      }
      column[row] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
      chunk.solution[row][threadIdx.x] = convert<T>(column[row]).bits;
    }
  }
};

/// Takes the state through a sequence's chunks. A warp holds 16 of its rows as accumulators, and
/// all products are transposed, so that each one's result is the A operand of the next. Blocks
/// along x take some rows of a head, and along y a sequence.
template <typename T, int kDim, bool kDeltaRule>
class CarryState : Chunks<T, kDim, kDeltaRule> {
  using Base = Chunks<T, kDim, kDeltaRule>;
  using Base::kSquares, Base::kTokens;
  using typename Base::Head, typename Base::KeyTile, typename Base::SquareTile,
      typename Base::TokenSums;

 public:
  using Params = LinearAttentionParams;

  static void run(const Params& p) {
    begin_kernel();
    const int parts = ceil_div(p.value_dim, Params::kBlockRows);
    CarryState(p, blockIdx.x / parts, blockIdx.x % parts * Params::kBlockRows).carry();
  }

 private:
  using Scales = Params::Chunk::Scales;
  static_assert(Params::kBlockRows == kTokens, "values come in a SquareTile");

  /// One chunk in shared memory.
  struct Stage {
    static constexpr int kBytes = Params::stage_bytes(kDim);
    static_assert(2 * KeyTile::kBytes + 3 * SquareTile::kBytes + sizeof(Scales) <= kBytes);

    KeyTile keys() const { return {base}; }
    KeyTile queries() const { return keys()[1]; }
    SquareTile values() const { return {keys()[2].base}; }
    SquareTile answer() const { return values()[1]; }
    SquareTile solution() const { return values()[2]; }
    const Scales& scales() const { return shared_at<Scales>(values()[3].base); }

    u32 base;
  };

  CarryState(const Params& params, int head, int first_value)
      : p(params),
        sequence_(p.sequences, blockIdx.y),
        head_(p, head),
        first_value_(first_value),
        chunks_(p.chunks + i64{Run::first_of(p.sequences, kTokens, blockIdx.y)} * p.heads + head) {}

  int warp_value() const { return first_value_ + warp_index() * kMmaRows; }
  Stage stage(int chunk) const {
    return {shared_address(dynamic_shared) + (chunk & (p.stages - 1)) * Stage::kBytes};
  }

  void load(int chunk) const {
    const int first = sequence_.first + chunk * kTokens;
    const int count = sequence_.end - first;
    if (count <= 0) return;
    const Stage to = stage(chunk);
    const Params::Chunk& from = chunks_[i64{chunk} * p.heads];
    Base::load(to.keys(), kDim, head_.key(first), p.k.token_stride, count);
    Base::load(to.queries(), kDim, head_.query(first), p.q.token_stride, count);
    Base::load(to.values(), p.value_dim - first_value_, head_.value(first) + first_value_,
               p.v.token_stride, count);
    Base::load(to.answer(), kTokens, reinterpret_cast<const T*>(from.answer), kTokens, kTokens);
    if constexpr (kDeltaRule)
      Base::load(to.solution(), kTokens, reinterpret_cast<const T*>(from.solution), kTokens,
                 kTokens);
    if (const u32 byte = threadIdx.x * kVectorBytes; byte < sizeof(Scales)) {
      const u8* source = reinterpret_cast<const u8*>(&from.scales) + byte;
      if constexpr (kArch >= 80) {
        copy_async(shared_address(&to.scales()) + byte, source, true);
      } else {
        store_shared(shared_address(&to.scales()) + byte,
                     *reinterpret_cast<const Vec<u32, 4>*>(source));
      }
    }
    commit_copies();
  }

  void carry() {
    if (sequence_.first == sequence_.end) return;
    const bool has_rows = warp_value() < p.value_dim;
    const bool is_stored = has_rows && sequence_.slot >= 0;
    const auto stored = [&](int i) {
      return reinterpret_cast<float2*>(
          head_.state(sequence_.slot, warp_value() + row_of_thread(half_of(i))) +
          first_column_of_thread() + column_of(i));
    };
    load(0);
#pragma unroll
    for (int i = 0; i < kDim / 2; i += 2) {
      const float2 pair = is_stored ? *stored(i) : float2{};
      state_[i] = pair.x;
      state_[i + 1] = pair.y;
    }
#pragma unroll 1
    for (int chunk = 0, first = sequence_.first; first < sequence_.end; ++chunk, first += kTokens) {
      wait_for_copies<0>();
      __syncthreads();
      if (p.stages > 1) load(chunk + 1);
      if (has_rows) advance(stage(chunk), first);
      if (p.stages > 1) continue;
      __syncthreads();
      load(chunk + 1);
    }
    if (!is_stored) return;
#pragma unroll
    for (int i = 0; i < kDim / 2; i += 2) *stored(i) = {state_[i], state_[i + 1]};
  }

  static void scale_columns(TokenSums& sums, const float* scales) {
#pragma unroll
    for (int i = 0; i < kTokens / 2; i += 2) {
      const auto pair = load_floats<float, 2>(scales, first_column_of_thread() + column_of(i));
      sums[i] *= pair[0];
      sums[i + 1] *= pair[1];
    }
  }

  /// sums += x × triangleᵀ.
  static void add_triangular(TokenSums& sums, const TokenSums& x, SquareTile triangle) {
#pragma unroll
    for (int depth = 0; depth < kSquares; ++depth) {
      const Fragment a = to_operand<T>(&x[8 * depth]);
#pragma unroll
      for (int square = depth; square < kSquares; ++square)
        mma<T>(&sums[8 * square], a,
               load_b<Depth::across>(triangle, square * kMmaRows, depth * kMmaDepth));
    }
  }

  void advance(Stage chunk, int first) {
    const Scales& scales = chunk.scales();
    TokenSums out = {}, recalled = {}, updates;
#pragma unroll
    for (int depth = 0; depth < kDim; depth += kMmaDepth) {
      const Fragment a = to_operand<T>(&state_[depth / 2]);
#pragma unroll
      for (int line = 0; line < kTokens; line += kMmaRows) {
        if constexpr (kDeltaRule)
          mma<T>(&recalled[line / 2], a, load_b<Depth::across>(chunk.keys(), line, depth));
        mma<T>(&out[line / 2], a, load_b<Depth::across>(chunk.queries(), line, depth));
      }
    }
    scale_columns(out, scales.asked);
    if constexpr (kDeltaRule) scale_columns(recalled, scales.recalled);
#pragma unroll
    for (int square = 0; square < kSquares; ++square) {
      const Fragment values =
          load_a<Depth::down>(chunk.values(), warp_index() * kMmaRows, square * kMmaDepth);
      const Vec<float, 8> v = to_floats<T, 8>(values);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        out[8 * square + i] += skip_ * v[i];
        updates[8 * square + i] = kDeltaRule ? 0 : v[i];
        recalled[8 * square + i] = v[i] - recalled[8 * square + i];
      }
    }
    if constexpr (kDeltaRule) add_triangular(updates, recalled, chunk.solution());
    add_triangular(out, recalled, chunk.answer());

    scale_columns(updates, scales.kept);
#pragma unroll
    for (int i = 0; i < kDim / 2; ++i) state_[i] *= scales.decay;
#pragma unroll
    for (int depth = 0; depth < kTokens; depth += kMmaDepth) {
      const Fragment a = to_operand<T>(&updates[depth / 2]);
#pragma unroll
      for (int line = 0; line < kDim; line += kMmaRows)
        mma<T>(&state_[line / 2], a, load_b<Depth::down>(chunk.keys(), line, depth));
    }
    store_results(out, first);
  }

  void store_results(const TokenSums& out, int first) const {
    T* const own = head_.result(first + lane_index() / 4) + warp_value() + first_column_of_thread();
    const i64 stride = i64{p.heads} * p.value_dim;
#pragma unroll
    for (int i = 0; i < kTokens / 2; i += 2) {
      const u32 pair = transpose_matrix(pack<T>(out[i], out[i + 1]));
      if (first + lane_index() / 4 + column_of(i) < sequence_.end)
        *reinterpret_cast<u32*>(own + column_of(i) * stride + 8 * half_of(i)) = pair;
    }
  }

  const Params& p;
  RecurrentSequence sequence_;
  Head head_;
  int first_value_;
  const Params::Chunk* chunks_;
  float skip_ = head_.skip();
  float state_[kDim / 2];
};

}  // namespace wick::cuda
