#include <algorithm>
#include <cstring>

#include "backends/cpu/apply.h"
#include "backends/cpu/gemm.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/quantized/convert.h"
#include "backends/cpu/runs.h"
#include "backends/cpu/thread_pool.h"

namespace wick::cpu {
namespace {

template <typename T>
void convert_run(const Runs& runs, Index n) {
  T buffer[kChunk];
  write(read(runs[0], n, runs[1].array_or(buffer)), n, runs[1]);
}

template <typename T>
void unary_run(UnaryOp op, const Runs& runs, Index n) {
  T buffer[kChunk];
  T* result = runs[1].array_or(buffer);
  apply(op, read(runs[0], n, buffer), n, result);
  write(result, n, runs[1]);
}

/// Adds, subtracts or multiplies by one f32 without repeating it in memory, if that is the op.
bool shift_or_scale(BinaryOp op, const Runs& runs, Index n) {
  const auto* x = runs[0].array_or<float>(nullptr);
  auto* out = runs[2].array_or<float>(nullptr);
  if (x == nullptr || out == nullptr || runs[1].step != 0 || runs[1].dtype != DType::f32)
    return false;
  float number = 0;
  std::memcpy(&number, runs[1].data, sizeof(number));
  // Adding -0 and multiplying by 1 change no value, not even a zero's sign.
  switch (op) {
    case BinaryOp::add: kernels().shift_scale(x, n, number, 1, out); return true;
    case BinaryOp::sub: kernels().shift_scale(x, n, -number, 1, out); return true;
    case BinaryOp::mul: kernels().shift_scale(x, n, -0.0F, number, out); return true;
    default: return false;
  }
}

template <typename T>
void binary_run(BinaryOp op, const Runs& runs, Index n) {
  if (shift_or_scale(op, runs, n)) return;
  T a[kChunk];
  T b[kChunk];
  T* result = runs[2].array_or(a);
  apply(op, read(runs[0], n, a), read(runs[1], n, b), n, result);
  write(result, n, runs[2]);
}

template <std::size_t kSize>
void where_run(const Runs& runs, Index n) {
  const auto [condition, a, b, out] = runs;
  for (Index i = 0; i < n; ++i) {
    const bool yes = condition.data[i * condition.step] != std::byte{0};
    const std::byte* chosen = yes ? a.data + i * a.step * kSize : b.data + i * b.step * kSize;
    std::memcpy(out.data + i * out.step * kSize, chosen, kSize);
  }
}

/// Copies floats to f32 in tiles, if that is a transposition of one matrix or of a batch of them.
bool copy_transposed(const Tensor& x, const Tensor& out) {
  constexpr Index kMinSide = 8;
  constexpr Index kStripRows = 64;
  if (!fits_f32(x.dtype()) || out.dtype() != DType::f32 || x.is_contiguous()) return false;
  const LoopNest nest{&x, &out};
  const int rank = nest.shape.rank();
  if (rank != 2 && rank != 3) return false;
  const Index rows = nest.shape[rank - 2];
  const Index columns = nest.shape[rank - 1];
  const Shape& from = nest.strides[0];
  const Shape& to = nest.strides[1];
  if (from[rank - 2] != 1 || to[rank - 1] != 1 || std::min(rows, columns) < kMinSide) return false;

  const Matrix source{Elements(x, from[rank - 1]), 1, rows, columns};
  const Rows<float> target{static_cast<float*>(out.data()), to[rank - 2]};
  const Index strips = ceil_div(rows, kStripRows);
  const Index batches = rank == 3 ? nest.shape[0] : 1;
  parallel_for(batches * strips, std::min(rows, kStripRows) * columns, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Index row = i % strips * kStripRows;
      Matrix strip = source.row_range(row, std::min(kStripRows, rows - row));
      strip.elements = strip.elements + i / strips * from[0];
      pack(strip, target.from(row, i / strips * to[0]));
    }
  });
  return true;
}

}  // namespace

void copy(const CopyArgs& args) {
  const auto& [x, out, emphasis] = args;
  if (is_quantized(x.dtype())) return dequantize(x, out);
  if (is_quantized(out.dtype())) return quantize(x, out, emphasis);
  if (copy_transposed(x, out)) return;
  for_each_run({&x, &out}, [](const Runs& runs, Index n) {
    if (runs[0].dtype == runs[1].dtype) return move_elements(runs[0], n, runs[1]);
    with_element_type(runs[0].dtype, [&]<typename T>(T) { convert_run<T>(runs, n); });
  });
}

void unary(const UnaryArgs& args) {
  const auto& [op, x, out] = args;
  with_element_type(x.dtype(), [&]<typename T>(T) {
    for_each_run({&x, &out}, [op](const Runs& runs, Index n) { unary_run<T>(op, runs, n); });
  });
}

void binary(const BinaryArgs& args) {
  const auto& [op, a, b, out] = args;
  with_element_type(a.dtype(), [&]<typename T>(T) {
    for_each_run({&a, &b, &out}, [op](const Runs& runs, Index n) { binary_run<T>(op, runs, n); });
  });
}

void where(const WhereArgs& args) {
  const auto& [condition, a, b, out] = args;
  for_each_run({&condition, &a, &b, &out}, [](const Runs& runs, Index n) {
    switch (runs[3].size) {
      case 1: return where_run<1>(runs, n);
      case 2: return where_run<2>(runs, n);
      case 4: return where_run<4>(runs, n);
      default: return where_run<8>(runs, n);
    }
  });
}

}  // namespace wick::cpu
