#pragma once

#include "backends/cuda/kernels/recurrent/gates.cuh"
#include "backends/cuda/kernels/streaming.cuh"

namespace wick::cuda {

/// Linear attention token by token, in f32: for decoding, it reads and writes the state once.
///
/// The rows of a state do not depend on each other. A few lanes hold one in their registers. Blocks
/// along x take sequences, along y some rows, and along z a head.
template <typename T, int kDim, bool kDeltaRule, int kWidth>
struct StepwiseAttention {
  using Params = LinearAttentionParams;
  static constexpr int kLanes = Params::kRowLanes;
  static constexpr int kHeadsAhead = 4;
  static constexpr int kSteps = ceil_div(kDim, kLanes* kWidth);

  /// A lane's share of kDim elements.
  struct Row {
    static int column(int step) { return (step * kLanes + threadIdx.x % kLanes) * kWidth; }
    static bool has(int step) {
      return (step + 1) * kLanes * kWidth <= kDim || column(step) < kDim;
    }

    template <typename Stored>
    static Row from(const Stored* source) {
      Row row{};
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (has(step)) row.parts[step] = load_floats<Stored, kWidth>(source, column(step));
      }
      return row;
    }

    void store(float* target) const {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (has(step)) store_floats<float>(target, column(step), parts[step]);
      }
    }

    float dot(const Row& other) const {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kSteps * kWidth; ++i)
        sum += parts[i / kWidth][i % kWidth] * other.parts[i / kWidth][i % kWidth];
      return warp_reduce<kLanes>(sum, Plus{});
    }

    void decay_and_add(float decay, float factor, const Row& other) {
#pragma unroll
      for (int i = 0; i < kSteps * kWidth; ++i) {
        float& own = parts[i / kWidth][i % kWidth];
        own = decay * own + factor * other.parts[i / kWidth][i % kWidth];
      }
    }

    Vec<float, kWidth> parts[kSteps];
  };

  static void run(const Params& p) {
    begin_kernel();
    const RecurrentSequence sequence(p.sequences, blockIdx.x);
    const RecurrentHead<T, kDim, kDeltaRule> head(p, blockIdx.z);
    // Lanes past the last row compute it again, and store nothing.
    const int own = (blockIdx.y * blockDim.x + threadIdx.x) / kLanes;
    const int value = min(own, p.value_dim - 1);
    Row state = sequence.slot >= 0 ? Row::from(head.state(sequence.slot, value)) : Row{};
    // Registers hold too little to keep the memory busy. A lane asks for one part of a later row.
    if (const int later = blockIdx.z + kHeadsAhead; sequence.slot >= 0 && later < gridDim.z) {
      prefetch_line(RecurrentHead<T, kDim, kDeltaRule>(p, later).state(sequence.slot, value) +
                    threadIdx.x % kLanes * (kDim / kLanes));
    }
#pragma unroll 1
    for (int token = sequence.first; token < sequence.end; ++token) {
      const Row q = Row::from(head.query(token));
      const Row k = Row::from(head.key(token));
      const float v = widen(head.value(token)[value]);
      const auto [log_decay, gain] = head.gates(token);
      const float decay = expf(log_decay);
      const float key_scale = kDeltaRule ? head.key_scale(k.dot(k)) : 1;
      const float known = kDeltaRule ? decay * key_scale * state.dot(k) : 0;
      state.decay_and_add(decay, gain * (v - known) * key_scale, k);
      const float y =
          state.dot(q) * (kDeltaRule ? head.query_scale(q.dot(q)) : 1) + head.skip() * v;
      if (own != value) continue;
      if (threadIdx.x % kLanes == 0) head.result(token)[value] = convert<T>(y);
      if (const int slot = sequence.slot_after(token); slot >= 0)
        state.store(head.state(slot, value));
    }
  }
};

}  // namespace wick::cuda
