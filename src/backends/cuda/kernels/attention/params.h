#pragma once

#include "backends/cuda/kernels/params.h"

// What the attention launchers pass to their kernels; see AttentionOptions for the meanings.
namespace wick::cuda {

/// [batch, rows, heads, dim]. For a paged cache, a batch entry is a page; a packed tensor has a
/// batch stride of 0.
struct SequencesRef {
  void* data;
  i64 batch_stride, row_stride, head_stride;
  /// If the elements are codes.
  const void* scales;
};

struct AttentionParams {
  /// Stands for no window.
  static constexpr int kUnlimited = 1 << 30;
  /// The shared memory that follows the tiles of MmaAttention.
  static constexpr int kControlBytes = 128;
  /// Wider values do not fit its registers, and are shared between blocks.
  static constexpr int kMaxValueColumns = 256;

  SequencesRef q, k, v, out;
  /// [batch or 1, heads, query_rows].
  float* log_sum_exp;

  const int* query_offsets;
  const int* key_offsets;
  const int* key_lengths;
  const int* block_table;
  i64 table_batch_stride, table_page_stride;

  const float* alibi_slopes;
  i64 alibi_batch_stride, alibi_head_stride;
  const float* sinks;
  const void* mask;
  /// By batch, head, query and key.
  i64 mask_strides[4];
  /// Where `mask` is a relative bias.
  int bias_reach;

  /// Of q, k and v: [batch, kv heads].
  struct Descale {
    const float* data;
    i64 batch_stride, head_stride;
  } q_descale, k_descale, v_descale;

  int batch, heads, value_dim;
  /// Query heads for each KV head.
  int group;
  /// How many heads of a group share a tile, interleaved row by row.
  int packed_heads;
  /// q's second dimension, and the most of it that one sequence has.
  int query_rows, max_queries;
  /// k's second dimension, or all that a block table can address.
  int key_rows;
  int pages, page_shift;
  int window_left, window_right;
  float scale, softcap;

  /// With more than one split, each takes a share of the keys and writes here, for a merge.
  int splits;
  /// [batch or 1, heads, query_rows, splits, value_dim].
  float* split_out;
  /// [batch or 1, heads, query_rows, splits].
  float* split_log_sum_exp;
};

struct SequenceCheckParams {
  AttentionParams attention;
  IndexFault* fault;
};

struct DecodeParams {
  /// The keys that a warp takes at a time. They lie in one page.
  static constexpr int kTileKeys = 16;
  static constexpr int kMaxHeads = 8;
  /// With more than one split, the sequences times the groups of heads are at most this many.
  static constexpr int kMaxSplitRows = 2048;

  /// Its `rotated_q` receives the result.
  RotaryParams rotary;
  const int* key_lengths;
  const int* block_table;
  i64 table_batch_stride, table_page_stride;
  int max_keys, pages, page_shift, window;
  float scale, softcap;
  const float* sinks;
  /// Whether all but q, k and v may be read before the preceding kernel has finished.
  int reads_early;
  /// [sequences, heads, splits, dim] and [sequences, heads, splits].
  float* split_out;
  float* split_log_weights;
};

struct HopperParams {
  /// The shared memory that follows the tiles.
  static constexpr int kControlBytes = 1024;
  static constexpr int kMaxTilesAhead = 4;

  /// Each is [batch, rows, heads, dim].
  TensorMap q, k, v;
  AttentionParams attention;
  /// Starts at 0 and counts the tiles handed out. Without it, blocks take tiles in turns.
  unsigned* next_tile;
  unsigned tiles;
  /// See Schedule.
  int section_heads;
  /// How many tiles a block holds at a time, and so how far ahead their loads can start.
  int tiles_ahead;
};

struct TransposeValuesParams {
  /// The keys and the columns of one item.
  static constexpr int kGroup = 16;
  static constexpr int kColumns = 4;

  SequencesRef v;
  /// [batch, heads, value_dim, group_pairs × 2 × kGroup].
  unsigned char* out;
  i64 items;
  int heads, keys, value_dim, group_pairs;
};

struct BackwardParams {
  /// The shared memory that follows the tiles.
  static constexpr int kControlBytes = 1280;

  AttentionParams forward;
  SequencesRef grad_out, grad_q, grad_k, grad_v;
  /// [batch or 1, heads, query_rows].
  float* delta;
  /// [batch or 1, heads, query_rows, dim].
  float* grad_q_sums;
  int dim;
};

}  // namespace wick::cuda
