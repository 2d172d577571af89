#pragma once

#include <span>
#include <string_view>

#include "backends/cpu/simd/kernels.h"
#include "core/tensor_impl.h"

// Checking the contiguous i32 lists that describe packed sequences.
namespace wick::cpu {

inline std::span<const std::int32_t> entries_of(const Tensor& list) {
  return {data_as<const std::int32_t>(list), static_cast<std::size_t>(list.numel())};
}

/// Throws unless all are from `least` on, and below `end`.
inline void check_entries(std::string_view what, const Tensor& list, Index least, Index end) {
  for (const std::int32_t entry : entries_of(list)) {
    if (entry < least || entry >= end) fail("{} {} is out of range for {}", what, entry, end);
  }
}

}  // namespace wick::cpu
