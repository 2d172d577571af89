#pragma once

#include "backends/cuda/kernels/attention/work.cuh"

namespace wick::cuda {

/// Numbers the tiles for a persistent kernel, in the order in which they are best done.
///
/// Neighbouring numbers stay within a section of heads whose keys fit the L2 cache together. Within
/// a section, the late tiles of all its heads come first, because under a causal mask they have the
/// most keys, and the short ones can then fill the gaps.
template <int kRows, int kKeys>
struct Schedule {
  const AttentionParams& p;
  int section_heads;

  /// Some numbers below HopperParams::tiles stand for an empty Work.
  Work operator[](u32 number) const {
    const u32 split = number % p.splits;
    number /= p.splits;
    const u32 head_groups = p.heads / p.packed_heads;
    int first_batch = 0;
    u32 lines = p.batch * head_groups;
    u32 tiles = ceil_div(p.max_queries, Work::queries_per_tile(p, kRows));
    if (p.query_offsets) {
      const Slots slots{p.query_offsets, p.batch, p.query_rows, Work::queries_per_tile(p, kRows)};
      first_batch = slots.sequence_with(number / head_groups);
      number -= slots.first(first_batch) * head_groups;
      lines = head_groups;
      tiles = slots.count(first_batch);
    }
    if (number >= lines * tiles) return {};

    const u32 first_line = number / tiles / section_heads * section_heads;
    const u32 section = min(section_heads, lines - first_line);
    number -= first_line * tiles;
    const u32 line = first_line + number % section;
    return Work::at<kRows, kKeys>(p, Sequence::at(p, first_batch + line / head_groups),
                                  line % head_groups, tiles - 1 - number / section, split);
  }
};

}  // namespace wick::cuda
