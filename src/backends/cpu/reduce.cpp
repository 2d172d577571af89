#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

#include "backends/cpu/apply.h"
#include "backends/cpu/elements.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/thread_pool.h"

namespace wick::cpu {
namespace {

constexpr Index kRowsPerSum = 32;

bool adds(ReduceOp op) { return op <= ReduceOp::sum_of_squares; }

/// A reduction under way.
template <typename T>
class Reducer {
 public:
  void add(T value) {
    const Total before = std::exchange(total_, total_ + static_cast<Total>(value));
    // Floats have a wider total. For doubles, what each addition rounds off is kept instead.
    if constexpr (std::is_same_v<T, double>) {
      const double added = total_ - before;
      if (std::isfinite(total_)) lost_ += (before - (total_ - added)) + (value - added);
    }
  }

  /// Indices come in rising order. NaN is the highest value.
  void take(ReduceOp op, T value, Index index) {
    if (adds(op)) return add(value);
    if (op == ReduceOp::prod) {
      product_ *= static_cast<Total>(value);
    } else if (index_ < 0 || (!std::isnan(highest_) && !(value <= highest_))) {
      highest_ = value;
      index_ = index;
    }
  }

  void write_result(ReduceOp op, Index n, const Elements& out) const {
    if (op == ReduceOp::argmax) return write(&index_, 1, out);
    const Total total = (total_ + lost_) / static_cast<Total>(op == ReduceOp::mean ? n : 1);
    const T result =
        op == ReduceOp::max ? highest_ : static_cast<T>(op == ReduceOp::prod ? product_ : total);
    write(&result, 1, out);
  }

 private:
  using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;

  Total total_ = 0;
  Total lost_ = 0;
  Total product_ = 1;
  T highest_ = 0;
  Index index_ = -1;
};

/// Like `read`, but squares the values if the op does.
template <typename T>
const T* read_terms(ReduceOp op, const Elements& x, Index n, T* buffer) {
  const T* values = read(x, n, buffer);
  if (op != ReduceOp::sum_of_squares) return values;
  apply(BinaryOp::mul, values, values, n, buffer);
  return buffer;
}

/// Takes in the n values from index `first` on.
template <typename T>
void take_run(ReduceOp op, const T* x, Index first, Index n, Reducer<T>& reducer) {
  if constexpr (std::is_same_v<T, float>) {
    if (adds(op)) return reducer.add(kernels().sum(x, n));
    if (op != ReduceOp::prod) {
      const float highest = kernels().highest(x, n);
      const Index place = op == ReduceOp::argmax ? kernels().find(x, n, highest) : 0;
      return reducer.take(op, highest, first + place);
    }
  }
  for (Index i = 0; i < n; ++i) reducer.take(op, x[i], first + i);
}

template <typename T>
void reduce_row(ReduceOp op, const Elements& x, Index n, const Elements& out) {
  Reducer<T> reducer;
  T buffer[kChunk];
  for (Index first = 0; first < n; first += kChunk) {
    const Index count = std::min(kChunk, n - first);
    take_run(op, read_terms(op, x + first, count, buffer), first, count, reducer);
  }
  reducer.write_result(op, n, out);
}

/// Reduces `width` ≤ kChunk neighbouring columns, whose rows are `stride` apart.
template <typename T>
void reduce_columns(ReduceOp op, const Elements& x, Index n, Index stride, Index width,
                    const Elements& out) {
  Reducer<T> reducers[kChunk];
  T buffer[kChunk];
  for (Index row = 0; row < n; ++row) {
    const T* values = read_terms(op, x + row * stride, width, buffer);
    if constexpr (std::is_same_v<T, float>) {
      // A few rows at a time are added as vectors, before their sum goes into the f64 total.
      for (const Index end = std::min(n, row + kRowsPerSum); adds(op) && row + 1 < end; ++row) {
        float next[kChunk];
        apply(BinaryOp::add, values, read_terms(op, x + (row + 1) * stride, width, next), width,
              buffer);
        values = buffer;
      }
    }
    for (Index i = 0; i < width; ++i) reducers[i].take(op, values[i], row);
  }
  for (Index i = 0; i < width; ++i) reducers[i].write_result(op, n, out + i);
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

void reduce(const ReduceArgs& args) {
  const auto& [op, x, out] = args;
  with_element_type(x.dtype(), [&]<typename T>(T) { reduce_as<T>(op, x, out); });
}

}  // namespace wick::cpu
