#pragma once

#include "core/adamw_step.h"

// What launchers pass to kernels. The host and NVRTC both compile this file, so it includes no
// library and uses plain arrays. Sizes and strides count elements; a null pointer is an argument
// left out.
namespace wick::cuda {

using i64 = long long;

/// The bytes that one thread moves with one instruction.
inline constexpr int kVectorBytes = 16;

/// What the driver makes of a tensor's layout, for Hopper's TMA.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

enum class IndexKind : int { none, element, target, offset, queries, keys, page, divisor };

/// The first index that was out of range since the host last looked.
struct IndexFault {
  i64 index, size;
  IndexKind kind;
};

struct ElementwiseParams {
  static constexpr int kMaxOperands = 4;
  static constexpr int kMaxRank = 8;
  static constexpr int kWidth = 8;

  /// The result first.
  void* data[kMaxOperands];
  i64 strides[kMaxOperands][kMaxRank];
  i64 sizes[kMaxRank];
  i64 count;
  int rank;
  /// How many groups of kWidth elements, from the start, are aligned vectors in every operand or
  /// repeat one element. `repeats` has a bit for each operand of the second kind.
  i64 vectors;
  unsigned repeats;
  /// For integers that are divided by 0.
  IndexFault* fault;
};

/// The operands are the starts of the table's lines, the index and the values.
struct IndexedParams {
  ElementwiseParams operands;
  i64 line_size, line_stride;
  IndexFault* fault;
};

struct UserParams {
  static constexpr int kWords = 32;

  /// The bits of each argument.
  i64 words[kWords];
};

struct FillParams {
  void* out;
  i64 count;
  i64 integer_start;
  i64 step;
  double real_start;
  bool is_integer;
};

struct RandomParams {
  void* out;
  i64 count;
  unsigned long long key;
  float deviation;
};

/// For kernels that work along the middle of [outer, n, inner].
struct AxisParams {
  const void* x;
  void* out;
  i64 outer, n, inner;
};

struct ReduceParams {
  /// The states of a reduction take at most this much.
  static constexpr int kStateBytes = 16;

  AxisParams axis;
  /// The middle is cut into this many parts. With more than one, `out` receives their states, as
  /// [outer, parts, inner].
  i64 parts;
  /// The size of the middle before any cut.
  i64 count;
};

struct SortParams {
  /// How many entries a block orders in shared memory.
  static constexpr int kTile = 2048;
  static constexpr int kEntryBytes = 16;

  const void* x;
  /// [rows, padded], where `padded` is a power of two.
  void* entries;
  i64* indices;
  i64 rows, n, padded, k;
  bool descending;
  /// Which comparisons a launch makes: those in runs of this length, from this distance down.
  i64 run, distance;
};

struct IndexParams {
  AxisParams axis;
  const void* index;
  i64 indices;
  IndexFault* fault;
};

struct NormParams {
  /// The most that a row may have for one warp to take it.
  static constexpr int kVectorsPerLane = 4;
  /// The same for a block to hold it in its registers.
  static constexpr int kVectorsPerThread = 2, kMaxHoldingThreads = 512;

  const void* x;
  const void* weight;
  const void* bias;
  void* out;
  i64 rows, n, row_stride;
  float eps;
  /// Laid out as `out` is.
  const void* residual;
  bool frozen_weights;
};

struct NormBackwardParams {
  /// Its `out` receives the gradient of x, and its rows are contiguous.
  NormParams norm;
  const void* grad_out;
  /// [rows, 2]: each one's mean and scale.
  float* statistics;
  /// [groups, 2, n].
  float* grad_parameters;
  int group_rows;
};

struct CrossEntropyParams {
  const void* logits;
  const i64* targets;
  float* statistics;
  float* losses;
  void* grad_logits;
  i64 n, ignored;
  IndexFault* fault;
};

struct AdamWParams {
  void* parameter;
  const void* gradient;
  float* master;
  float* mean;
  float* mean_square;
  i64 count;
  AdamWStep step;
};

struct MatrixRef {
  void* data;
  i64 batch_stride, row_stride, column_stride;
};

/// out[m, n] = a[m, k] × b[k, n] + addend + bias[n]. The last two have out's dtype, and the addend
/// its layout.
struct MatmulParams {
  MatrixRef a, b, out;
  const void* addend;
  const void* bias;
  i64 batch, m, n, k;
};

/// What follows the product in a linear layer; see LinearArgs.
struct EpilogueParams {
  /// [matrices, columns]. The second is that of a gated product's second half.
  const void *bias, *up_bias;
  const void* residual;
  void* out;
  i64 tokens, columns;
  /// Of ClampedSwiglu.
  float limit, alpha;
};

/// Neighbouring slots that meet one matrix of a stack. A slot is one input of a product.
struct Task {
  int matrix, first, count;
};

/// How a product's slots are dealt out to tasks.
struct TaskList {
  /// Without it, task t has the slots from t × task_slots on.
  const Task* listed;
  /// The matrix of each of those. Without either, all take the first.
  const int* matrices;
  /// The row of the result that each slot stands for. Without it, slot i is row i.
  const int* rows;
  /// Some tasks may be empty, and none has more than `task_slots`.
  int count, task_slots, slots;
  /// How many neighbouring slots share one row of x.
  int fan_out;
  int matrix_count;
  IndexFault* fault;
};

struct FinishLinearParams {
  const void* products;
  EpilogueParams epilogue;
};

struct ActivatedGemmParams {
  static constexpr int kThreads = 384;
  static constexpr int kCluster = 2;
  /// A tile of the result, the rows of it that a warp stores at once, and a box's width.
  static constexpr int kRows = 128;
  static constexpr int kColumns = 192;
  static constexpr int kStoredRows = 16;
  static constexpr int kPanel = 64;
  static constexpr int kStages = 5;
  static constexpr int kSharedBytes = 217 << 10;

  TensorMap x, weight, out;
  const void* bias;
  int columns;
  /// The panels of x's width.
  int steps;
  /// Across the result, and in all, counting a cluster's as one.
  int column_tiles, cluster_tiles;
};

struct GemvParams {
  static constexpr int kMaxParts = 3;

  const void* x;
  i64 x_stride;
  const void* norm_weight;
  float eps;
  const void* weights[kMaxParts];
  /// The first output column of each part; `columns` for a part that is not there.
  int first_column[kMaxParts];
  /// Whether the tasks and the weights may be read before the kernel in front has finished.
  bool reads_early;
  /// Only for stacks, whose matrices are so many elements apart.
  TaskList tasks;
  i64 matrix_stride;
  EpilogueParams epilogue;
};

struct HeadsRef {
  const void* data;
  i64 token_stride, head_stride;
};

struct HeadNorm {
  const void* weight;
  float eps;
};

struct RotaryParams {
  HeadsRef q, k, v;
  const int* positions;
  const float* inverse_frequencies;
  /// From one token's frequencies to the next one's.
  i64 frequency_stride;
  HeadNorm q_norm, k_norm;
  const int* cache_rows;
  void* rotated_q;
  void* key_cache;
  void* value_cache;
  /// For caches of codes.
  void* key_scales;
  void* value_scales;
  i64 cache_size;
  int heads, kv_heads, dim, pairs;
  float magnitude;
};

struct StoreCodesParams {
  const void* values;
  const int* rows;
  void* codes;
  void* scales;
  i64 tokens, width, cache_size;
};

struct SampleParams {
  static constexpr int kThreads = 1024;

  const float* logits;
  const void* rows;
  int* counts;
  int* tokens;
  float* logprobs;
  const unsigned* masks;
  const float* biases;
  int* top_tokens;
  float* top_logprobs;
  int vocabulary, slots, most_listed;
};

}  // namespace wick::cuda
