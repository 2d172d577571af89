#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/simd/kernels.h"
#include "core/arithmetic.h"

namespace wick::cpu {

/// The memory that the next step will read. Product kernels fetch it between their multiplications,
/// because hardware prefetchers do not follow short pieces of rows that lie far apart.
class Lookahead {
 public:
  void clear() {
    lines_.clear();
    taken_ = 0;
  }

  void add(StoredRows x, Index rows, Index columns) {
    if (rows == 0) return;
    const Index size = size_of(x.dtype);
    const auto start = reinterpret_cast<std::uintptr_t>(x.data);
    const Index per_row = ceil_div(Index(start % kCacheLine) + columns * size, kCacheLine);
    lines_.resize(lines_.size() + rows * per_row);
    auto line = lines_.end() - rows * per_row;
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < per_row; ++i) *line++ = start + row * x.stride * size + i * kCacheLine;
    }
  }

  /// An even share of the lines that are left, for the first of `calls` more kernel calls.
  CacheLines take(Index calls) {
    const Index count = ceil_div(std::ssize(lines_) - taken_, calls);
    taken_ += count;
    return CacheLines(lines_).subspan(taken_ - count, count);
  }

 private:
  std::vector<std::uintptr_t> lines_;
  Index taken_ = 0;
};

}  // namespace wick::cpu
