#pragma once

#include "backends/cuda/kernels/attention/work.cuh"
#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// Reports the offsets, lengths and pages that the attention kernels have clamped. A block takes
/// each sequence.
struct CheckSequences {
  using Params = SequenceCheckParams;

  static void check_rows(const int* offsets, int rows, IndexFault* fault) {
    const int start = offsets[blockIdx.x];
    const int end = offsets[blockIdx.x + 1];
    if (start < 0 || start > rows) report(fault, IndexKind::offset, start, rows);
    if (end < start || end > rows) report(fault, IndexKind::offset, end, rows);
  }

  static void run(const Params& params) {
    begin_kernel();
    const auto& [p, fault] = params;
    const int batch = blockIdx.x;
    const Sequence sequence = Sequence::at(p, batch);
    if (threadIdx.x == 0) {
      if (p.key_offsets) check_rows(p.key_offsets, p.key_rows, fault);
      if (p.key_lengths && p.key_lengths[batch] != sequence.keys)
        report(fault, IndexKind::keys, p.key_lengths[batch], p.key_rows);
      if (p.query_offsets) {
        check_rows(p.query_offsets, p.query_rows, fault);
        const int queries = p.query_offsets[batch + 1] - p.query_offsets[batch];
        if (queries > p.max_queries) report(fault, IndexKind::queries, queries, p.max_queries);
      }
    }
    if (!p.block_table || sequence.queries == 0) return;
    // Pages behind the window are never read, and may be gone.
    const int first = sequence.visible(p, 0).begin >> p.page_shift;
    const int end = sequence.visible(p, sequence.queries - 1).end;
    for (i64 i = first + threadIdx.x; i << p.page_shift < end; i += blockDim.x) {
      is_in_range(sequence.page_of(p, i << p.page_shift), p.pages, fault, IndexKind::page);
    }
  }
};

}  // namespace wick::cuda
