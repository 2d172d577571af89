#pragma once

#include "backends/cuda/kernels/params.h"

// What the launchers of the recurrent ops pass to their kernels; fast.h has the meanings.
namespace wick::cuda {

struct SequencesParams {
  const int *offsets, *slots, *token_slots;
  void* states;
  int count, tokens, max_tokens, state_count;
  IndexFault* fault;
};

struct CausalConvParams {
  static constexpr int kThreads = 128;

  SequencesParams sequences;
  const void* x;
  i64 x_stride;
  const void *weight, *bias;
  void* out;
  int channels, dilation;
  /// The tokens that a thread takes, and no fewer than a state holds.
  int run;
};

struct LinearAttentionParams {
  /// Of the recurrent kernel: how many lanes share a row of the state.
  static constexpr int kRowLanes = 8;
  /// Of the chunked ones: the tokens in a chunk, and the rows of the state that a block carries.
  static constexpr int kChunk = 64;
  static constexpr int kBlockRows = 64;
  static constexpr int kChunkThreads = 128;

  // Their shared memory, in squares of 16-bit numbers. chunked.cuh checks it against its tiles.
  static constexpr int kSquareBytes = 2 * kChunk * kChunk;
  static constexpr int key_bytes(int dim) { return 2 * kSquareBytes * ((dim - 1) / kChunk + 1); }
  static constexpr int solving_bytes(int dim) {
    constexpr int kTriangleBytes = 2 * 4 * kChunk * (kChunk + 4);
    return key_bytes(dim) > kTriangleBytes ? key_bytes(dim) : kTriangleBytes;
  }
  static constexpr int stage_bytes(int dim) { return key_bytes(dim) + 3 * kSquareBytes + 1024; }

  /// What is known of one head over one chunk before the state is. With S the state at its start,
  /// and R = V − recalled ⊙ K Sᵀ, the chunk gives answer × R + asked ⊙ Q Sᵀ. The next state is
  /// decay × S + (kept ⊙ solution × R)ᵀ K. Without the delta rule, R is V and the solution is I.
  struct alignas(kVectorBytes) Chunk {
    struct alignas(kVectorBytes) Scales {
      float recalled[kChunk], asked[kChunk], kept[kChunk];
      float decay;
    };

    /// Lower triangular, in the dtype of V.
    unsigned short answer[kChunk][kChunk], solution[kChunk][kChunk];
    Scales scales;
  };

  struct TokenValues {
    const void* data;
    i64 token_stride;
  };

  SequencesParams sequences;
  HeadsRef q, k, v;
  TokenValues dt, beta;
  const float *dt_bias, *a_log, *skip;
  const int* key_heads;
  void* out;
  int heads, key_head_count, value_dim;
  float length_eps;
  /// [the chunks as Slots numbers them, heads].
  Chunk* chunks;
  /// How many chunks CarryState holds in shared memory: 1 or 2.
  int stages;
};

}  // namespace wick::cuda
