#include <algorithm>
#include <cmath>
#include <type_traits>

#include "cpu/elements.h"
#include "cpu/operations.h"
#include "cpu/thread_pool.h"

namespace wick::cpu {
namespace {

constexpr Index kRowsPerSum = 32;

/// A reduction under way.
template <typename T>
class Reduction {
 public:
  void add(T value) { total_ += static_cast<Total>(value); }

  /// Indices come in rising order. NaN is the highest value.
  void compare(T value, Index index) {
    if (index_ < 0 || (!std::isnan(highest_) && !(value <= highest_))) {
      highest_ = value;
      index_ = index;
    }
  }

  void write_result(ReduceOp op, Index n, const Elements& out) const {
    if (op == ReduceOp::argmax) return write(&index_, 1, out);
    if (op == ReduceOp::mean) {
      const auto mean = static_cast<float>(static_cast<double>(static_cast<Signed>(total_)) /
                                           static_cast<double>(n));
      return write(&mean, 1, out);
    }
    const T result = op == ReduceOp::max ? highest_ : static_cast<T>(total_);
    write(&result, 1, out);
  }

 private:
  using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
  using Signed = std::conditional_t<std::is_integral_v<T>, Index, double>;

  Total total_ = 0;
  T highest_ = 0;
  Index index_ = -1;
};

bool adds(ReduceOp op) { return op == ReduceOp::sum || op == ReduceOp::mean; }

/// Takes in the n values from index `first` on.
void take(ReduceOp op, const float* x, Index first, Index n, Reduction<float>& reduction) {
  if (adds(op)) return reduction.add(kernels().sum(x, n));
  const float highest = kernels().highest(x, n);
  reduction.compare(highest, first + (op == ReduceOp::argmax ? kernels().find(x, n, highest) : 0));
}

void take(ReduceOp op, const Index* x, Index first, Index n, Reduction<Index>& reduction) {
  for (Index i = 0; i < n; ++i) adds(op) ? reduction.add(x[i]) : reduction.compare(x[i], first + i);
}

template <typename T>
void reduce_row(ReduceOp op, const Elements& x, Index n, const Elements& out) {
  Reduction<T> reduction;
  T buffer[kChunk];
  for (Index first = 0; first < n; first += kChunk) {
    const Index count = std::min(kChunk, n - first);
    take(op, read(x + first, count, buffer), first, count, reduction);
  }
  reduction.write_result(op, n, out);
}

/// Reduces `width` ≤ kChunk neighbouring columns, whose rows are `stride` apart.
template <typename T>
void reduce_columns(ReduceOp op, const Elements& x, Index n, Index stride, Index width,
                    const Elements& out) {
  Reduction<T> reductions[kChunk];
  T buffer[kChunk];
  for (Index row = 0; row < n; ++row) {
    const T* values = read(x + row * stride, width, buffer);
    if constexpr (std::is_same_v<T, float>) {
      // A few rows at a time are added as vectors, before their sum goes into the f64 total.
      for (const Index end = std::min(n, row + kRowsPerSum); adds(op) && row + 1 < end; ++row) {
        float next[kChunk];
        kernels().binary(BinaryOp::add, values, read(x + (row + 1) * stride, width, next), width,
                         buffer);
        values = buffer;
      }
    }
    if (adds(op)) {
      for (Index i = 0; i < width; ++i) reductions[i].add(values[i]);
    } else {
      for (Index i = 0; i < width; ++i) reductions[i].compare(values[i], row);
    }
  }
  for (Index i = 0; i < width; ++i) reductions[i].write_result(op, n, out + i);
}

template <typename T>
void reduce_as(ReduceOp op, const Tensor& x, const Tensor& out) {
  const Index n = x.size(1);
  const Index inner = x.size(2);
  const Index blocks = ceil_div(inner, kChunk);
  const Elements source(x);
  const Elements target(out);
  parallel_for(x.size(0) * blocks, n * std::min(inner, kChunk), [&](Index begin, Index end) {
    for (Index task = begin; task < end; ++task) {
      const Index outer = task / blocks;
      const Index first = task % blocks * kChunk;
      if (inner == 1) {
        reduce_row<T>(op, source + outer * n, n, target + outer);
      } else {
        reduce_columns<T>(op, source + (n == 0 ? 0 : outer * n * inner + first), n, inner,
                          std::min(kChunk, inner - first), target + (outer * inner + first));
      }
    }
  });
}

}  // namespace

void reduce(ReduceOp op, const Tensor& x, const Tensor& out) {
  is_floating_point(x.dtype()) ? reduce_as<float>(op, x, out) : reduce_as<Index>(op, x, out);
}

}  // namespace wick::cpu
