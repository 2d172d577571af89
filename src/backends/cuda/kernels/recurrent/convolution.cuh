#pragma once

#include "backends/cuda/kernels/functions.cuh"
#include "backends/cuda/kernels/recurrent/sequence.cuh"
#include "backends/cuda/kernels/streaming.cuh"

namespace wick::cuda {

/// A thread takes kWidth channels through a run of tokens, with the latest inputs in its registers.
/// Only a sequence's first run reads its state, so that one writes it too. kAtOnce inputs are
/// loaded together.
template <typename T, int kWidth, int kTaps, typename Activation, int kAtOnce>
class CausalConv {
 public:
  using Params = CausalConvParams;

  static void run(const Params& p) {
    release_next_kernel();
    const int channel = (blockIdx.y * blockDim.x + threadIdx.x) * kWidth;
    for (int tap = 0; tap < kTaps && blockIdx.x == 0 && channel < p.channels; ++tap)
      prefetch_line(static_cast<const T*>(p.weight) + i64{tap} * p.channels + channel);
    wait_for_inputs();
    if (channel >= p.channels) return;
    const Run own(p.sequences, p.run, blockIdx.x);
    const CausalConv thread{p, RecurrentSequence(p.sequences, own.sequence), channel};
    const int first = thread.sequence.first + own.index * p.run;
    const int end = min(first + p.run, thread.sequence.end);
    for (int phase = first; phase < min(first + p.dilation, end); ++phase)
      thread.convolve(phase, end);
    if (own.index == 0 && first < end && p.sequences.states) thread.store_states();
  }

  const Params& p;
  RecurrentSequence sequence;
  int channel;

 private:
  using Piece = Packed<T, kWidth>;
  using Floats = Vec<float, kWidth>;

  int history() const { return (kTaps - 1) * p.dilation; }

  Piece& stored(int slot, int row) const {
    return *reinterpret_cast<Piece*>(static_cast<T*>(p.sequences.states) +
                                     (i64{slot} * history() + row) * p.channels + channel);
  }

  /// Those before the sequence's first come from its state.
  Piece input(int token) const {
    if (token >= sequence.first) return load_packed<T, kWidth>(p.x, token * p.x_stride + channel);
    return sequence.slot >= 0 ? stored(sequence.slot, token - sequence.first + history()) : Piece{};
  }

  /// The tokens from `first` on that are a dilation apart.
  void convolve(int first, int end) const {
    Floats weights[kTaps], window[kTaps];
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      weights[tap] = load_floats<T, kWidth>(p.weight, i64{tap} * p.channels + channel);
      if (tap > 0) window[tap] = to_floats<T, kWidth>(input(first - (kTaps - tap) * p.dilation));
    }
    const Floats bias = p.bias ? load_floats<T, kWidth>(p.bias, channel) : Floats{};
#pragma unroll 1
    for (; first < end; first += kAtOnce * p.dilation) {
      Piece fresh[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        fresh[i] = load_packed<T, kWidth>(
            p.x, min(first + i * p.dilation, end - 1) * p.x_stride + channel);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int token = first + i * p.dilation;
        if (token >= end) return;
        Floats y = bias;
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap) {
          window[tap] = tap + 1 < kTaps ? window[tap + 1] : to_floats<T, kWidth>(fresh[i]);
#pragma unroll
          for (int j = 0; j < kWidth; ++j) y[j] += weights[tap][j] * window[tap][j];
        }
#pragma unroll
        for (int j = 0; j < kWidth; ++j) y[j] = Activation::of(y[j]);
        store_floats<T>(p.out, i64{token} * p.channels + channel, y);
      }
    }
  }

  /// Rows move only towards the front, so this may write the slot that it reads.
  void store_state(int token, int slot) const {
#pragma unroll 1
    for (int first = 0; first < history(); first += kTaps) {
      Piece rows[kTaps];
#pragma unroll
      for (int i = 0; i < kTaps; ++i)
        rows[i] = input(min(token + 1 - history() + first + i, token));
#pragma unroll
      for (int i = 0; i < kTaps; ++i) {
        if (first + i < history()) stored(slot, first + i) = rows[i];
      }
    }
  }

  /// The sequence's own slot comes last, since the others may still need what it held.
  void store_states() const {
    int last_in_own = -1;
    for (int token = p.sequences.token_slots ? sequence.first : sequence.end - 1;
         token < sequence.end; ++token) {
      const int slot = sequence.slot_after(token);
      if (slot >= 0 && slot == sequence.slot) last_in_own = token;
      if (slot >= 0 && slot != sequence.slot) store_state(token, slot);
    }
    if (last_in_own >= 0) store_state(last_in_own, sequence.slot);
  }
};

}  // namespace wick::cuda
