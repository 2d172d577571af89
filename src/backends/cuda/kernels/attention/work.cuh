#pragma once

#include "backends/cuda/kernels/attention/params.h"
#include "backends/cuda/kernels/slots.cuh"

// Which queries meet which keys: the geometry that all attention kernels share.
namespace wick::cuda {

/// Keys [begin, end) of a sequence.
struct KeyRange {
  int begin, end;

  bool contains(int key) const { return key >= begin && key < end; }
};

/// How far a key lies from the start of its head.
template <bool kPaged>
i64 offset_of_key(const AttentionParams& p, const SequencesRef& x, int page, u32 key) {
  if constexpr (!kPaged) return key * x.row_stride;
  return static_cast<u32>(clamp(page, 0, p.pages - 1)) * x.batch_stride +
         (key & ((1 << p.page_shift) - 1)) * x.row_stride;
}

/// One sequence's rows. Offsets and lengths come from device memory, where a wrong one is reported
/// only afterwards, so they are clamped to the tensors.
struct Sequence {
  int batch;
  int query_start, queries;
  int key_start, keys;

  static Sequence at(const AttentionParams& p, int batch) {
    Sequence s{batch, 0, p.max_queries, 0, p.key_rows};
    if (p.query_offsets) {
      s.query_start = clamp(p.query_offsets[batch], 0, p.query_rows);
      const int end = clamp(p.query_offsets[batch + 1], s.query_start, p.query_rows);
      s.queries = min(s.queries, end - s.query_start);
    }
    if (p.key_offsets) {
      s.key_start = clamp(p.key_offsets[batch], 0, p.key_rows);
      const int end = clamp(p.key_offsets[batch + 1], s.key_start, p.key_rows);
      s.keys = min(s.keys, end - s.key_start);
    }
    if (p.key_lengths) s.keys = clamp(p.key_lengths[batch], 0, s.keys);
    return s;
  }

  /// The key that a query faces.
  int position(int query) const { return query + keys - queries; }

  KeyRange visible(const AttentionParams& p, int query) const {
    return {max(0, position(query) - p.window_left),
            min(keys, position(query) + p.window_right + 1)};
  }

  template <typename T>
  T* query_row(const SequencesRef& x, int query, int head) const {
    return static_cast<T*>(x.data) + batch * x.batch_stride +
           i64{query_start + query} * x.row_stride + head * x.head_stride;
  }

  /// A query's place in the arrays that hold one value for each.
  i64 statistic(const AttentionParams& p, int query, int head) const {
    return (i64{p.query_offsets ? 0 : batch} * p.heads + head) * p.query_rows + query_start + query;
  }

  int page_of(const AttentionParams& p, int key) const {
    const i64 entry = batch * p.table_batch_stride + (key >> p.page_shift) * p.table_page_stride;
    return p.block_table[entry];
  }

  template <typename T, bool kPaged>
  T* key_head(const SequencesRef& x, int kv_head) const {
    const i64 start = kPaged ? 0 : batch * x.batch_stride + key_start * x.row_stride;
    return static_cast<T*>(x.data) + start + kv_head * x.head_stride;
  }

  template <typename T, bool kPaged = false>
  T* key_row(const AttentionParams& p, const SequencesRef& x, int key, int kv_head) const {
    return key_head<T, kPaged>(x, kv_head) +
           offset_of_key<kPaged>(p, x, kPaged ? page_of(p, key) : 0, key);
  }
};

/// For kernels that take one query and head at a time, numbered over [batch, heads, max_queries].
struct SingleQuery {
  Sequence sequence;
  int query, head;
  bool exists;

  static SingleQuery at(const AttentionParams& p, i64 number) {
    const i64 line = number / p.max_queries;
    if (line >= i64{p.batch} * p.heads) return {};
    const Sequence sequence = Sequence::at(p, line / p.heads);
    const int query = number % p.max_queries;
    return {sequence, query, static_cast<int>(line % p.heads), query < sequence.queries};
  }
};

/// What the scores and the values of one sequence and KV head are multiplied by.
struct Scales {
  float score, value;

  static Scales at(const AttentionParams& p, int batch, int kv_head) {
    const auto of = [&](const AttentionParams::Descale& x) {
      return x.data ? x.data[batch * x.batch_stride + kv_head * x.head_stride] : 1;
    };
    return {p.scale * of(p.q_descale) * of(p.k_descale), of(p.v_descale)};
  }
};

struct QueryRow {
  int query, head;
  /// False for the rows that pad a tile. They are computed, and never stored.
  bool valid;
};

/// A tile of query rows against its share of their keys.
///
/// Heads that read the same KV head are packed into the rows, so that few queries still fill a
/// tile and the keys are read once for all of them.
struct Work {
  Sequence sequence;
  int first_head, first_query, queries, split;
  /// The keys that some row sees, and those that every row sees.
  KeyRange some_see, all_see;
  /// This split's blocks of keys.
  int first_block, end_block;
  int kv_head;
  Scales scales;

  static int queries_per_tile(const AttentionParams& p, int rows) { return rows / p.packed_heads; }

  template <int kRows, int kKeys>
  static Work at(const AttentionParams& p, const Sequence& sequence, int head_group, int tile,
                 int split) {
    // Under a causal mask, idle rows cost least in the first tile. They move there by whole blocks.
    const int per_tile = queries_per_tile(p, kRows);
    const int idle = (per_tile - 1 - (sequence.queries + per_tile - 1) % per_tile) / kKeys * kKeys;
    const int end_query = (tile + 1) * per_tile - idle;
    Work w{sequence, head_group * p.packed_heads, max(end_query - per_tile, 0)};
    w.queries = min(end_query, sequence.queries) - w.first_query;
    w.split = split;
    w.kv_head = w.first_head / p.group;
    w.scales = Scales::at(p, sequence.batch, w.kv_head);
    const KeyRange first = sequence.visible(p, w.first_query);
    const KeyRange last = sequence.visible(p, w.first_query + w.queries - 1);
    w.some_see = {first.begin, last.end};
    w.all_see = {last.begin, first.end};
    const int begin = first.begin / kKeys;
    const int end = last.end > first.begin ? ceil_div(last.end, kKeys) : begin;
    const int share = p.splits == 1 ? end - begin : ceil_div(end - begin, p.splits);
    w.first_block = min(end, begin + split * share);
    w.end_block = min(end, w.first_block + share);
    return w;
  }

  bool is_empty() const { return queries <= 0; }

  QueryRow row(const AttentionParams& p, int index) const {
    const int query = p.packed_heads == 1 ? index : index / p.packed_heads;
    return {first_query + min(query, queries - 1), first_head + index - query * p.packed_heads,
            query < queries};
  }

  bool needs_masking(int first_key, int keys) const {
    return first_key < all_see.begin || first_key + keys > all_see.end;
  }
};

}  // namespace wick::cuda
