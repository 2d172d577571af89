#include <algorithm>

#include "backends/cpu/gemm.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/thread_pool.h"

namespace wick::cpu {
namespace {

/// Multiply-adds that take as long as reading one element.
constexpr Index kProductsPerRead = 4;
/// The most floats of `b` that are packed at once, and the fewest rows of `a` that repay it.
constexpr Index kMaxSharedFloats = Index{5} << 20;
constexpr Index kMinSharingRows = 256;
/// Up to here, packing takes longer than multiplying one element at a time.
constexpr Index kMaxPlainProducts = 128;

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

void pack_panel(const Matrix& b, Rows<float> panel) {
  const Index padding = round_up(b.columns, kernels().lanes) - b.columns;
  pack(b, panel);
  for (Index i = 0; padding > 0 && i < b.rows; ++i)
    std::fill_n(panel[i] + b.columns, padding, 0.0F);
}

void multiply_block(const Matrix& a, BlockProduct::Panels b, const Matrix& out) {
  const Index panel_width = kernels().tile_columns;
  const BlockProduct product({&a, 1}, b, out.columns, {});
  for (Index column = 0; column < out.columns; column += panel_width) {
    const Index width = std::min(panel_width, out.columns - column);
    write_rows(product.panel(column), out.block(0, out.rows, column, width));
  }
}

void multiply_by_panels(const Matrix& a, const Matrix& b, const Matrix& out) {
  const Scratch memory(std::min(b.rows, BlockProduct::kDepth) * kernels().tile_columns);
  const Rows<float> panel{memory.data(), kernels().tile_columns};
  const auto pack_next = [&](Index row, Index depth, Index column, Index width) {
    pack_panel(b.block(row, depth, column, width), panel);
    return panel;
  };
  multiply_block(a, pack_next, out);
}

/// For a tall `a`: all of `b` is packed once, rather than for each block of rows.
void multiply_by_shared_panels(const Matrix& a, const Matrix& b, const Matrix& out,
                               const Blocking& blocking) {
  // A band of rows at a time reads either layout of b in long runs.
  constexpr Index kBand = 32;
  const Index panel_width = kernels().tile_columns;
  const Index band = b.elements.step == 1 ? kBand : BlockProduct::kDepth;
  const Index panels = ceil_div(b.columns, panel_width);
  const Scratch memory(b.rows * panels * panel_width);
  const auto panel_at = [&](Index row, Index column) {
    return Rows<float>{memory.data() + column * b.rows, panel_width}.from(row);
  };
  parallel_for(ceil_div(b.rows, band) * panels, band * panel_width, [&](Index begin, Index end) {
    for (Index task = begin; task < end; ++task) {
      const Index row = task / panels * band;
      const Index column = task % panels * panel_width;
      pack_panel(b.block(row, std::min(band, b.rows - row), column,
                         std::min(panel_width, b.columns - column)),
                 panel_at(row, column));
    }
  });
  const Index row_blocks = ceil_div(a.rows, blocking.rows);
  const Index cost = blocking.rows * blocking.columns * b.rows / kProductsPerRead;
  parallel_for(row_blocks * ceil_div(b.columns, blocking.columns), cost,
               [&](Index begin, Index end) {
                 for (Index task = begin; task < end; ++task) {
                   const Index row = task % row_blocks * blocking.rows;
                   const Index first = task / row_blocks * blocking.columns;
                   const Index rows = std::min(blocking.rows, a.rows - row);
                   const auto packed = [&](Index k, Index /*depth*/, Index column,
                                           Index /*width*/) { return panel_at(k, first + column); };
                   multiply_block(
                       a.row_range(row, rows), packed,
                       out.block(row, rows, first, std::min(blocking.columns, b.columns - first)));
                 }
               });
}

/// For f64, which is for checking results rather than for speed, and for tiny products.
template <typename T>
void multiply_plainly(const Tensor& a, const Tensor& b, const Tensor& out) {
  const Tensor right = b.contiguous();
  const Shape& strides = a.strides();
  const Index m = a.shape()[1];
  const Index k = a.shape()[2];
  const Index n = b.shape()[2];
  parallel_for(a.shape()[0] * m, k * n, [&](Index begin, Index end) {
    const T* const all_factors = data_as<T>(a);
    const T* const all_terms = data_as<T>(right);
    T* sums = data_as<T>(out) + begin * n;
    for (Index row = begin; row < end; ++row, sums += n) {
      const T* factors = all_factors + row / m * strides[0] + row % m * strides[1];
      const T* terms = all_terms + row / m * k * n;
      for (Index j = 0; j < n; ++j) sums[j] = factors[0] * terms[j];
      for (Index i = 1; i < k; ++i) {
        const T factor = factors[i * strides[2]];
        for (Index j = 0; j < n; ++j) sums[j] += factor * terms[i * n + j];
      }
    }
  });
}

}  // namespace

void matmul(const MatmulArgs& args) {
  const auto& [a, b, out] = args;
  const Index m = a.shape()[1];
  const Index k = a.shape()[2];
  const Index n = b.shape()[2];
  if (a.dtype() == DType::f64) return multiply_plainly<double>(a, b, out);
  if (a.dtype() == DType::f32 && m * k * n <= kMaxPlainProducts) {
    return multiply_plainly<float>(a, b, out);
  }
  const Blocking blocking(a.size(0), m, n);
  const Index row_blocks = ceil_div(m, blocking.rows);
  const Index blocks = row_blocks * ceil_div(n, blocking.columns);
  auto* multiply = multiply_by_panels;
  if (b.stride(2) == 1 && m <= max_dot_rows()) multiply = multiply_by_rows;
  if (b.stride(1) == 1 && std::min(m, n) <= max_dot_rows()) multiply = multiply_by_dots;
  const Index slab = kMaxSharedFloats / k / blocking.columns * blocking.columns;
  if (multiply == multiply_by_panels && a.size(0) == 1 && m >= kMinSharingRows && slab > 0) {
    for (Index column = 0; column < n; column += slab) {
      const Index columns = std::min(slab, n - column);
      multiply_by_shared_panels(matrix_of(a, 0), matrix_of(b, 0).block(0, k, column, columns),
                                matrix_of(out, 0).block(0, m, column, columns), blocking);
    }
    return;
  }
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
