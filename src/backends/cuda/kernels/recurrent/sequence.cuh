#pragma once

#include "backends/cuda/kernels/recurrent/params.h"
#include "backends/cuda/kernels/slots.cuh"
#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// One of the packed sequences. Its lists come from device memory, where a wrong entry is reported
/// only afterwards. Till then it stands for no tokens, or for no state.
struct RecurrentSequence {
  static constexpr int kNoSlot = -1;

  RecurrentSequence(const SequencesParams& params, int index)
      : p(params),
        first(p.offsets[index]),
        end(p.offsets[index + 1]),
        slot(p.slots ? p.slots[index] : kNoSlot) {
    if (p.slots && !is_in_range(slot, p.state_count, p.fault)) slot = kNoSlot;
    const bool is_valid = is_in_range(first, p.tokens + 1, p.fault) &&
                          is_in_range(end, p.tokens + 1, p.fault) &&
                          is_in_range(end - first, p.max_tokens + 1, p.fault);
    if (!is_valid) first = end = 0;
  }

  /// Which slot receives the state after a token, if any does.
  int slot_after(int token) const {
    if (!p.token_slots) return token + 1 == end ? slot : kNoSlot;
    const int own = p.token_slots[token];
    return own == kNoSlot || is_in_range(own, p.state_count, p.fault) ? own : kNoSlot;
  }

  const SequencesParams& p;
  int first, end, slot;
};

/// Which sequence has the run of up to `length` tokens with this number, and which of its runs that
/// is. `run_count` in the launchers says how many numbers there are.
struct Run {
  Run(const SequencesParams& p, int length, int number) : sequence(number), index(0) {
    if (p.max_tokens <= length) return;
    const Slots runs{p.offsets, p.count, p.tokens, length};
    sequence = runs.sequence_with(number);
    index = max(number - runs.first(sequence), 0);
  }

  static int first_of(const SequencesParams& p, int length, int sequence) {
    return p.max_tokens <= length ? sequence
                                  : Slots{p.offsets, p.count, p.tokens, length}.first(sequence);
  }

  int sequence, index;
};

}  // namespace wick::cuda
