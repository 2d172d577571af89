#pragma once

#include "backends/cuda/kernels/attention/params.h"
#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// Turns an 8-bit V so that its keys run across, in the order of `to_operand`, with zeros up to a
/// whole group. Where many tiles read a key, this is cheaper than each of them doing it.
///
/// A thread takes a group of keys in four columns.
struct TransposeValues {
  using Params = TransposeValuesParams;
  static constexpr int kGroup = Params::kGroup;
  static constexpr int kColumns = Params::kColumns;

  static void run(const Params& p) {
    begin_kernel();
    for (i64 item = thread_in_grid(); item < p.items; item += threads_in_grid()) {
      // Two neighbouring lanes fill a sector of the result.
      const i64 pair = item / 2 / (p.value_dim / kColumns);
      const int column = item / 2 % (p.value_dim / kColumns) * kColumns;
      const int first_key = (pair % p.group_pairs * 2 + item % 2) * kGroup;
      const i64 line = pair / p.group_pairs;
      const u8* source = static_cast<const u8*>(p.v.data) + line / p.heads * p.v.batch_stride +
                         line % p.heads * p.v.head_stride + column;
      u8* target = p.out + (line * p.value_dim + column) * p.group_pairs * 2 * kGroup + first_key;

      u32 rows[kGroup];
#pragma unroll
      for (int i = 0; i < kGroup; ++i) {
        const int key = first_key + i / 4 * 2 + i / 2 % 2 * 8 + i % 2;
        rows[i] = key < p.keys ? *reinterpret_cast<const u32*>(source + key * p.v.row_stride) : 0;
      }
#pragma unroll
      for (int byte = 0; byte < kColumns; ++byte, target += p.group_pairs * 2 * kGroup) {
        const auto pick = [&](int i) {
          return __byte_perm(rows[i], rows[i + 1], 0x40 + 0x11 * byte);
        };
        const auto word = [&](int i) { return __byte_perm(pick(i), pick(i + 2), 0x5410); };
        *reinterpret_cast<Vec<u32, 4>*>(target) = {word(0), word(4), word(8), word(12)};
      }
    }
  }
};

}  // namespace wick::cuda
