#pragma once

// wick's attention for C99, and so for any language. Link wick::core, or libwick_c on its own.
// Every function may be called from any thread. wick keeps no pointer to a descriptor or to
// options once a call has returned.

// NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C.
#include <stdint.h>

#include "wick/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t wick_status;
enum {
  WICK_OK = 0,
  /// An argument was refused, and nothing was written.
  WICK_INVALID_ARGUMENT = 1,
  /// The tensors' device cannot be used, as when there is no driver.
  WICK_NO_DEVICE = 2,
  /// The work itself failed, and the outputs may hold anything.
  WICK_FAILED = 3
};

/// Why this thread's latest failed call failed, in UTF-8; empty if none has. The text stays valid
/// until the thread's next call.
WICK_API const char* wick_last_error(void);

/// Receives what is worth knowing but stops nothing, such as a slower kernel standing in for
/// another. It may be called on any thread. wick never prints, so without one warnings are dropped.
typedef void (*wick_warning_handler)(const char* message, void* context);
WICK_API wick_status wick_set_warning_handler(wick_warning_handler handler, void* context);

enum { WICK_F32 = 1, WICK_F16 = 2, WICK_BF16 = 3, WICK_F8_E4M3 = 4, WICK_I32 = 5, WICK_BOOL = 6 };
enum { WICK_CPU = 1, WICK_CUDA = 2 };

/// Describes memory that the caller owns.
typedef struct wick_tensor {
  /// The first element's address on the device. It may be null if there are no elements.
  void* data;
  /// WICK_F32, WICK_F16 and so on.
  int32_t dtype;
  int32_t rank;
  /// `rank` sizes.
  const int64_t* shape;
  /// `rank` strides in elements, none negative; or null if the tensor is contiguous.
  const int64_t* strides;
  /// WICK_CPU or WICK_CUDA.
  int32_t device_type;
  /// Which GPU, as the CUDA runtime counts them. 0 for the CPU.
  int32_t device_index;
} wick_tensor;

/// Query i of a sequence stands at position p = i + keys - queries, so the last query faces the
/// last key. Its score for key j is `scale` * q.k, then capped, then biased, then masked.
/// Every tensor here is optional, and null unless set.
typedef struct wick_attention_options {
  /// The struct's size as the caller knows it, which lets later versions add fields.
  uint32_t size;
  /// If not 0, keeps j <= p.
  int32_t causal;
  /// NaN, the default, stands for 1 / sqrt(dim).
  float scale;
  /// If positive, a score s becomes softcap * tanh(s / softcap).
  float softcap;
  /// Keeps p - window_left <= j <= p + window_right. -1, the default, is unlimited.
  int64_t window_left;
  int64_t window_right;
  /// With packed queries: no sequence has more. 0 stands for their total, which may be slower.
  int64_t max_queries;

  /// f32 [heads] or [batch, heads]: adds -slope * |p - j|.
  const wick_tensor* alibi_slopes;
  /// Contiguous f32 [heads]: one more score in each softmax, which has no value.
  const wick_tensor* sinks;
  /// Broadcasts to [batch, heads, max queries, max keys]. A bool mask keeps the true positions;
  /// one in f32 or in out's dtype is added to the scores.
  const wick_tensor* mask;
  /// Only for WICK_F8_E4M3 inputs: what the stored values are multiplied by. f32, not negative,
  /// that broadcasts to [batch, kv heads].
  const wick_tensor* q_descale;
  const wick_tensor* k_descale;
  const wick_tensor* v_descale;

  /// Contiguous i32 [batch + 1]: sequence b owns rows [offsets[b], offsets[b + 1]) of a packed q.
  const wick_tensor* query_offsets;
  /// The same for packed keys and values.
  const wick_tensor* key_offsets;
  /// Contiguous i32 [batch]: how many of each sequence's keys count. The rest may hold even NaN.
  const wick_tensor* key_lengths;
  /// i32 [batch, pages]: the pages of each sequence, in order. Needs `key_lengths`.
  const wick_tensor* block_table;
} wick_attention_options;

/// Sets the defaults. `size` is sizeof(wick_attention_options).
WICK_API wick_status wick_attention_options_init(wick_attention_options* options, uint32_t size);

/// out = softmax(q k^T) v, without storing the scores. Fully masked rows give zeros.
///
///   q            [batch, queries, heads, dim], or packed as [total, heads, dim]
///   k, v         [batch, keys, kv heads, dim], packed as [total, kv heads, dim], or paged as
///                [pages, page size, kv heads, dim] with a page size that is a power of two
///   options      null for the defaults
///   out          q's shape with v's dim, in q's dtype; bf16 for WICK_F8_E4M3
///   log_sum_exp  null, or contiguous f32 [batch, heads, queries]; [heads, total] if q is packed
///   stream       the cudaStream_t to queue the work on, null being the default stream. On the CPU
///                it is ignored, and the work is done when the call returns.
///
/// Nothing is copied to make it fit, so q, k, v and out need a last stride of 1, and on a GPU those
/// of 16 or 8 bits need rows that start on 16 bytes. An output shares no memory with another
/// argument.
WICK_API wick_status wick_attention(const wick_tensor* q, const wick_tensor* k,
                                    const wick_tensor* v, const wick_attention_options* options,
                                    const wick_tensor* out, const wick_tensor* log_sum_exp,
                                    void* stream);

/// Overwrites grad_q, grad_k and grad_v, given grad_out and what wick_attention wrote for the same
/// inputs and options. A gradient has the shape and dtype of its namesake, and follows the same
/// rules for strides. Takes dims up to 256, and neither paged keys nor WICK_F8_E4M3.
WICK_API wick_status wick_attention_backward(const wick_tensor* q, const wick_tensor* k,
                                             const wick_tensor* v,
                                             const wick_attention_options* options,
                                             const wick_tensor* out, const wick_tensor* log_sum_exp,
                                             const wick_tensor* grad_out, const wick_tensor* grad_q,
                                             const wick_tensor* grad_k, const wick_tensor* grad_v,
                                             void* stream);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size)
