#include "backends/cpu/gemm.h"

#include <algorithm>

#include "backends/cpu/lookahead.h"
#include "backends/cpu/thread_pool.h"

namespace wick::cpu {
namespace {

// The packed rows of a block and its result stay in the L2 cache.
constexpr Index kMaxBlockRows = 128;
constexpr Index kMinBlockRows = 32;
constexpr Index kMaxBlockColumns = 528;
constexpr Index kBlocksPerThread = 4;

}  // namespace

void pack(const Matrix& matrix, Rows<float> out) {
  const Kernels& simd = kernels();
  if (matrix.elements.step == 1) {
    return simd.widen(matrix.stored_rows(), matrix.rows, matrix.columns, out);
  }
  if (matrix.stride != 1) {
    for (Index row = 0; row < matrix.rows; ++row) {
      read_into(matrix.elements + row * matrix.stride, matrix.columns, out[row]);
    }
    return;
  }
  constexpr Index kColumns = 64;
  constexpr Index kRows = 64;
  float buffer[kColumns * kRows];
  for (Index column = 0; column < matrix.columns; column += kColumns) {
    for (Index row = 0; row < matrix.rows; row += kRows) {
      const Matrix dense = matrix
                               .block(row, std::min(kRows, matrix.rows - row), column,
                                      std::min(kColumns, matrix.columns - column))
                               .transposed();
      simd.widen(dense.stored_rows(), dense.rows, dense.columns, {buffer, kRows});
      simd.transpose({buffer, kRows}, dense.rows, dense.columns, out.from(row, column));
    }
  }
}

Index max_dot_rows() {
  // Panels are padded to whole vectors, and reach their speed only with two of them.
  return std::max<Index>(kernels().lanes * 3 / 2, 6);
}

Blocking::Blocking(Index count, Index total_rows, Index total_columns) : rows(kMaxBlockRows) {
  const Index threads = thread_pool().size();
  const Index wanted = threads == 1 ? 1 : threads * kBlocksPerThread;
  const Index panel = kernels().tile_columns;
  columns = round_up(ceil_div(total_columns, ceil_div(total_columns, kMaxBlockColumns)), panel);
  const auto too_few = [&] {
    return count * ceil_div(total_rows, rows) * ceil_div(total_columns, columns) < wanted;
  };
  while (too_few() && rows > kMinBlockRows) rows /= 2;
  while (too_few() && columns > panel) columns = round_up(columns / 2, panel);
}

BlockProduct::BlockProduct(std::span<const Matrix> a, Panels b, Index columns,
                           std::span<const Matrix> next_a)
    : panel_width_(kernels().tile_columns) {
  const Kernels& simd = kernels();
  for (const Matrix& part : a) rows_ += part.rows;
  result_ = Scratch(rows_ * round_up(columns, panel_width_));

  const Index total_depth = a[0].columns;
  const Index step = std::min(kDepth, total_depth);
  const Scratch memory(rows_ * odd_cache_lines(step));
  const Rows<float> packed{memory.data(), odd_cache_lines(step)};
  Lookahead lookahead;
  for (Index k = 0; k < total_depth; k += step) {
    const Index depth = std::min(step, total_depth - k);
    Index row = 0;
    for (const Matrix& part : a) {
      pack(part.block(0, part.rows, k, depth), packed.from(row));
      row += part.rows;
    }
    lookahead.clear();
    const Index next_k = k + step < total_depth ? k + step : 0;
    for (const Matrix& part : next_k > 0 ? a : next_a) {
      if (part.elements.step != 1) continue;
      const Matrix next = part.block(0, part.rows, next_k, std::min(step, total_depth - next_k));
      lookahead.add(next.stored_rows(), next.rows, next.columns);
    }
    for (Index column = 0; column < columns; column += panel_width_) {
      const Index width = std::min(panel_width_, columns - column);
      simd.multiply({.a = packed,
                     .b = b(k, depth, column, width),
                     .c = panel(column),
                     .rows = rows_,
                     .columns = round_up(width, simd.lanes),
                     .depth = depth,
                     .accumulate = k > 0,
                     .upcoming = lookahead.take(ceil_div(columns - column, panel_width_))});
    }
  }
}

}  // namespace wick::cpu
