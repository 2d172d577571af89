#pragma once

#include "backends/cuda/kernels/threads.cuh"
#include "core/functions.h"

// A bitonic sort of rows that are padded to a power of two. Runs double in length; in each, entries
// are compared at distances that halve. Those below a tile's length stay in shared memory.
namespace wick::cuda {

struct alignas(SortParams::kEntryBytes) SortEntry {
  u64 key;
  i64 index;
};

/// Makes comparison number `pair` among `entries`, which start at `offset` among all.
inline void order_pair(const SortParams& p, SortEntry* entries, i64 offset, i64 pair, i64 run,
                       i64 distance) {
  const i64 first = 2 * pair - (pair & (distance - 1));
  const SortEntry a = entries[first];
  const SortEntry b = entries[first + distance];
  const bool rises = ((offset + first) & (p.padded - 1) & run) == 0;
  if ((a.key < b.key || (a.key == b.key && a.index < b.index)) == rises) return;
  entries[first] = b;
  entries[first + distance] = a;
}

/// One distance, of a tile or more.
struct SortAcrossTiles {
  using Params = SortParams;

  static void run(const Params& p) {
    begin_kernel();
    for (i64 pair = thread_in_grid(); pair < p.rows * p.padded / 2; pair += threads_in_grid()) {
      order_pair(p, static_cast<SortEntry*>(p.entries), 0, pair, p.run, p.distance);
    }
  }
};

/// Every distance within a tile, which may hold many rows. The first launch reads x and makes all
/// runs up to `run`; the last writes the indices.
template <typename T>
struct SortTiles {
  using Params = SortParams;

  static SortEntry entry_of(const Params& p, i64 place) {
    const i64 row = place / p.padded;
    const i64 index = place % p.padded;
    if (row >= p.rows || index >= p.n) return {~u64{0}, index};
    const u64 key = functions::sort_key(widen(static_cast<const T*>(p.x)[row * p.n + index]));
    return {p.descending ? ~key : key, index};
  }

  static void run(const Params& p) {
    __shared__ SortEntry tile[Params::kTile];
    begin_kernel();
    const i64 offset = i64{blockIdx.x} * Params::kTile;
    auto* const entries = static_cast<SortEntry*>(p.entries);
    const bool is_first = p.run <= Params::kTile;
    for (int i = threadIdx.x; i < Params::kTile; i += blockDim.x) {
      tile[i] = is_first ? entry_of(p, offset + i) : entries[offset + i];
    }
    for (i64 run = is_first ? 2 : p.run; run <= p.run; run *= 2) {
      for (i64 distance = min(run, i64{Params::kTile}) / 2; distance > 0; distance /= 2) {
        __syncthreads();
        order_pair(p, tile, offset, threadIdx.x, run, distance);
      }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < Params::kTile; i += blockDim.x) {
      const i64 row = (offset + i) / p.padded;
      const i64 rank = (offset + i) % p.padded;
      if (p.run < p.padded) {
        entries[offset + i] = tile[i];
      } else if (row < p.rows && rank < p.k) {
        p.indices[row * p.k + rank] = tile[i].index;
      }
    }
  }
};

}  // namespace wick::cuda
