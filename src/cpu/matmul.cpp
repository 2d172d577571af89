#include <algorithm>

#include "cpu/gemm.h"
#include "cpu/operations.h"
#include "cpu/thread_pool.h"

namespace wick::cpu {
namespace {

/// Multiply-adds that take as long as reading one element.
constexpr Index kProductsPerRead = 4;

Matrix matrix_of(const Tensor& x, Index batch) {
  const Shape& strides = x.strides();
  return {Elements(x, strides[2]) + batch * strides[0], strides[1], x.shape()[1], x.shape()[2]};
}

void write_rows(Rows<const float> values, const Matrix& out) {
  for (Index row = 0; row < out.rows; ++row) {
    write(values[row], out.columns, out.elements + row * out.stride);
  }
}

/// For few rows of `a`, and a `b` with dense columns.
void multiply_by_dots(const Matrix& a, const Matrix& b, const Matrix& out) {
  const Scratch memory(a.rows * (a.columns + b.columns));
  const Rows<float> packed{memory.data(), a.columns};
  const Rows<float> result{packed[a.rows], b.columns};
  pack(a, packed);
  kernels().dot_rows(packed, a.rows, b.transposed().stored_rows(), b.columns, a.columns,
                     kStreamAhead, result);
  write_rows(result, out);
}

/// For few rows of `a`, and a `b` with dense rows.
void multiply_by_rows(const Matrix& a, const Matrix& b, const Matrix& out) {
  constexpr Index kStep = 8;
  const Kernels& simd = kernels();
  const Index width = round_up(b.columns, simd.lanes);
  const Scratch memory(a.rows * (width + a.columns));
  const Rows<float> result{memory.data(), width};
  const Rows<float> packed{result[a.rows], a.columns};
  pack(a, packed);
  simd.fill(0, a.rows * width, result.data);
  for (Index k = 0; k < b.rows; k += kStep) {
    const Matrix rows = b.row_range(k, std::min(kStep, b.rows - k));
    simd.add_rows(packed.from(0, k), a.rows, rows.stored_rows(), rows.rows, b.columns,
                  kStep * b.stride * b.elements.size, result);
  }
  write_rows(result, out);
}

void multiply_by_panels(const Matrix& a, const Matrix& b, const Matrix& out) {
  const Index panel_width = kernels().tile_columns;
  const Scratch memory(std::min(b.rows, BlockProduct::kDepth) * panel_width);
  const auto pack_panel = [&](Index row, Index depth, Index column, Index width) {
    const Rows<float> panel{memory.data(), panel_width};
    const Index padding = round_up(width, kernels().lanes) - width;
    pack(b.block(row, depth, column, width), panel);
    for (Index i = 0; padding > 0 && i < depth; ++i) std::fill_n(panel[i] + width, padding, 0.0F);
    return panel;
  };
  const BlockProduct product({&a, 1}, pack_panel, b.columns, {});
  for (Index column = 0; column < out.columns; column += panel_width) {
    const Index width = std::min(panel_width, out.columns - column);
    write_rows(product.panel(column), out.block(0, out.rows, column, width));
  }
}

/// f64 is for checking results rather than for speed, so this is a plain loop over rows of b.
void multiply_doubles(const Tensor& a, const Tensor& b, const Tensor& out) {
  const Tensor right = b.contiguous();
  const Index m = a.size(1);
  const Index k = a.size(2);
  const Index n = b.size(2);
  parallel_for(a.size(0) * m, k * n, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      const double* factors = data_as<double>(a) + row / m * a.stride(0) + row % m * a.stride(1);
      const double* terms = data_as<double>(right) + row / m * k * n;
      double* sums = data_as<double>(out) + row * n;
      std::fill_n(sums, n, 0.0);
      for (Index i = 0; i < k; ++i, terms += n) {
        const double factor = factors[i * a.strides()[2]];
        for (Index j = 0; j < n; ++j) sums[j] += factor * terms[j];
      }
    }
  });
}

}  // namespace

void matmul(const Tensor& a, const Tensor& b, const Tensor& out) {
  if (a.dtype() == DType::f64) return multiply_doubles(a, b, out);
  const Index m = a.size(1);
  const Index k = a.size(2);
  const Index n = b.size(2);
  const Blocking blocking(a.size(0), m, n);
  const Index row_blocks = ceil_div(m, blocking.rows);
  const Index blocks = row_blocks * ceil_div(n, blocking.columns);
  auto* multiply = multiply_by_panels;
  if (b.stride(2) == 1 && m <= max_dot_rows()) multiply = multiply_by_rows;
  if (b.stride(1) == 1 && std::min(m, n) <= max_dot_rows()) multiply = multiply_by_dots;
  const Index cost = std::min(m, blocking.rows) * std::min(n, blocking.columns) * k;
  parallel_for(a.size(0) * blocks, cost / kProductsPerRead, [&](Index begin, Index end) {
    for (Index task = begin; task < end; ++task) {
      const Index batch = task / blocks;
      const Index row = task % row_blocks * blocking.rows;
      const Index column = task % blocks / row_blocks * blocking.columns;
      const Index rows = std::min(blocking.rows, m - row);
      const Index columns = std::min(blocking.columns, n - column);
      multiply(matrix_of(a, batch).row_range(row, rows),
               matrix_of(b, batch).block(0, k, column, columns),
               matrix_of(out, batch).block(row, rows, column, columns));
    }
  });
}

}  // namespace wick::cpu
