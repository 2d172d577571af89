#include <algorithm>
#include <utility>
#include <vector>

#include "backends/cpu/elements.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/thread_pool.h"
#include "core/functions.h"

// The kernels in which the order of a line's elements matters.
namespace wick::cpu {
namespace {

/// For `width` ≤ kChunk neighbouring columns, whose rows are `stride` apart.
template <typename T>
void cumsum_columns(const Elements& x, Index n, Index stride, Index width, const Elements& out) {
  using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
  Total totals[kChunk];
  std::fill_n(totals, width, 0);
  T buffer[kChunk];
  // A single column is dense, and is read many rows at a time.
  const Index rows_at_once = stride == 1 ? kChunk : 1;
  for (Index row = 0; row < n; row += rows_at_once) {
    const Index count = std::min(rows_at_once, n - row) * width;
    const T* values = read(x + row * stride, count, buffer);
    for (Index i = 0; i < count; ++i) {
      buffer[i] = static_cast<T>(totals[stride == 1 ? 0 : i] += static_cast<Total>(values[i]));
    }
    write(buffer, count, out + row * stride);
  }
}

template <typename T>
void argsort_rows(const Tensor& x, bool descending, const Tensor& indices) {
  constexpr Index kComparisons = 16;
  const Index n = x.size(1);
  const Index k = indices.size(1);
  parallel_for(x.size(0), kComparisons * n, [&](Index begin, Index end) {
    std::vector<T> buffer(n);
    std::vector<std::pair<functions::Bits, Index>> keys(n);
    for (Index row = begin; row < end; ++row) {
      const T* values = read(Elements(x) + row * n, n, buffer.data());
      for (Index i = 0; i < n; ++i) {
        const functions::Bits key = functions::sort_key(values[i]);
        keys[i] = {descending ? ~key : key, i};
      }
      std::nth_element(keys.begin(), keys.begin() + k, keys.end());
      std::sort(keys.begin(), keys.begin() + k);
      for (Index i = 0; i < k; ++i) data_as<Index>(indices)[row * k + i] = keys[i].second;
    }
  });
}

}  // namespace

void cumsum(const CumsumArgs& args) {
  const auto& [x, out] = args;
  const Index n = x.size(1);
  const Index inner = x.size(2);
  const Index blocks = ceil_div(inner, kChunk);
  parallel_for(x.size(0) * blocks, n * std::min(inner, kChunk), [&](Index begin, Index end) {
    for (Index task = begin; task < end; ++task) {
      const Index column = task % blocks * kChunk;
      const Index first = task / blocks * n * inner + column;
      with_element_type(x.dtype(), [&]<typename T>(T) {
        cumsum_columns<T>(Elements(x) + first, n, inner, std::min(kChunk, inner - column),
                          Elements(out) + first);
      });
    }
  });
}

void argsort(const ArgsortArgs& args) {
  const auto& [x, descending, indices] = args;
  with_element_type(x.dtype(), [&]<typename T>(T) { argsort_rows<T>(x, descending, indices); });
}

}  // namespace wick::cpu
