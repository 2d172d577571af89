#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "ops/placement.h"

namespace wick::test {

/// A combination of attention's features, which the sweep tries at many lengths.
struct AttentionVariant {
  enum Feature : unsigned {
    kPackedQueries = 1U << 0,
    kPackedKeys = 1U << 1,
    /// Paged keys always have them.
    kKeyLengths = 1U << 2,
    /// The block table is stored transposed, and its unused entries are -1.
    kTransposedTable = 1U << 3,
    kCausal = 1U << 4,
    kWindowLeft = 1U << 5,
    kWindowRight = 1U << 6,
    kScale = 1U << 7,
    kSoftcap = 1U << 8,
    kAlibi = 1U << 9,
    kSinks = 1U << 10,
    kBoolMask = 1U << 11,
    /// An additive mask in the result's dtype.
    kAddedMask = 1U << 12,
    kF32Mask = 1U << 13,
    kLogSumExp = 1U << 14,
    kDescales = 1U << 15,
    /// Only a few queries and thousands of keys, which a GPU splits among its blocks.
    kSplit = 1U << 16,
    /// Thousands of query rows for each KV head, for which a GPU prepares an FP8 V beforehand.
    kManyRows = 1U << 17,
    kRelativeBias = 1U << 18,
  };

  bool has(unsigned feature) const { return (features & feature) != 0; }
  /// Such as "bf16_dim128_heads8on2_page16_causal".
  std::string name() const;

  DType dtype;
  std::int64_t dim;
  std::int64_t value_dim;
  std::int64_t heads;
  std::int64_t kv_heads;
  /// 0 unless the keys are paged.
  std::int64_t page_size;
  unsigned features;
  /// Of q, k and v, and of their gradients.
  Layout layout = Layout::contiguous;
};

std::span<const AttentionVariant> attention_variants();
std::span<const AttentionVariant> attention_backward_variants();

}  // namespace wick::test
