#include <algorithm>
#include <array>
#include <cstring>
#include <numbers>

#include "core/layout.h"
#include "core/noise.h"
#include "cpu/gemm.h"
#include "cpu/operations.h"
#include "cpu/quantized/convert.h"
#include "cpu/thread_pool.h"

namespace wick::cpu {
namespace {

/// A run of each operand, in the order they were given.
using Runs = std::array<Elements, LoopNest::kMaxOperands>;

/// Calls body(runs, n) for runs of at most kChunk elements that cover tensors of one shape.
void for_each_run(std::initializer_list<const Tensor*> operands,
                  FunctionRef<void(const Runs&, Index)> body) {
  const LoopNest nest(operands);
  const int inner = nest.shape.rank() - 1;
  const Index length = nest.shape[inner];
  const Index runs_per_row = ceil_div(length, kChunk);
  Runs origins;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    origins[i] = Elements(*operands.begin()[i], nest.strides[i][inner]);
  }
  const Index count = nest.shape.numel() / length * runs_per_row;
  parallel_for(count, std::min(length, kChunk), [&](Index begin, Index end) {
    for (Index run = begin; run < end; ++run) {
      Runs runs = origins;
      const auto advance = [&](int dim, Index steps) {
        for (std::size_t i = 0; i < operands.size(); ++i) {
          runs[i] = runs[i] + steps * nest.strides[i][dim];
        }
      };
      const Index first = run % runs_per_row * kChunk;
      advance(inner, first);
      Index row = run / runs_per_row;
      for (int dim = inner - 1; dim >= 0; --dim) {
        advance(dim, row % nest.shape[dim]);
        row /= nest.shape[dim];
      }
      body(runs, std::min(kChunk, length - first));
    }
  });
}

/// Fills a contiguous tensor by generate(first index, n, values).
template <typename T, typename Generate>
void generate_into(const Tensor& out, Generate generate) {
  const Elements origin(out);
  parallel_for(out.numel(), 1, [&](Index begin, Index end) {
    T buffer[kChunk];
    for (Index first = begin; first < end; first += kChunk) {
      const Index n = std::min(kChunk, end - first);
      T* values = (origin + first).array_or(buffer);
      generate(first, n, values);
      write(values, n, origin + first);
    }
  });
}

// Integers wrap around, which C++ promises only of unsigned ones.
std::uint64_t wrapping(Index value) { return static_cast<std::uint64_t>(value); }

template <typename Function>
void map(Index n, Index* out, Function function) {
  for (Index i = 0; i < n; ++i) out[i] = static_cast<Index>(function(i));
}

void apply(UnaryOp op, const float* x, Index n, float* out) { kernels().unary(op, x, n, out); }

void apply(UnaryOp op, const Index* x, Index n, Index* out) {
  if (op == UnaryOp::relu) return map(n, out, [&](Index i) { return std::max<Index>(x[i], 0); });
  map(n, out, [&](Index i) {
    return op == UnaryOp::neg || x[i] < 0 ? 0 - wrapping(x[i]) : wrapping(x[i]);
  });
}

void apply(BinaryOp op, const float* a, const float* b, Index n, float* out) {
  kernels().binary(op, a, b, n, out);
}

void apply(BinaryOp op, const Index* a, const Index* b, Index n, Index* out) {
  using enum BinaryOp;
  switch (op) {
    case add: return map(n, out, [&](Index i) { return wrapping(a[i]) + wrapping(b[i]); });
    case sub: return map(n, out, [&](Index i) { return wrapping(a[i]) - wrapping(b[i]); });
    case mul: return map(n, out, [&](Index i) { return wrapping(a[i]) * wrapping(b[i]); });
    case maximum: return map(n, out, [&](Index i) { return std::max(a[i], b[i]); });
    case minimum: return map(n, out, [&](Index i) { return std::min(a[i], b[i]); });
    case eq: return map(n, out, [&](Index i) { return a[i] == b[i]; });
    case ne: return map(n, out, [&](Index i) { return a[i] != b[i]; });
    case lt: return map(n, out, [&](Index i) { return a[i] < b[i]; });
    case le: return map(n, out, [&](Index i) { return a[i] <= b[i]; });
    case div: return;  // Only floats are divided.
  }
}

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

template <typename T>
void binary_run(BinaryOp op, const Runs& runs, Index n) {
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
  if (!is_floating_point(x.dtype()) || out.dtype() != DType::f32) return false;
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

void copy(const Tensor& x, const Tensor& out) {
  if (is_quantized(x.dtype())) return dequantize(x, out);
  if (is_quantized(out.dtype())) return quantize(x, out);
  if (copy_transposed(x, out)) return;
  for_each_run({&x, &out}, [](const Runs& runs, Index n) {
    if (runs[0].dtype == runs[1].dtype) return move_elements(runs[0], n, runs[1]);
    const bool real = is_floating_point(runs[0].dtype) || runs[0].dtype == DType::f8_e4m3;
    real ? convert_run<float>(runs, n) : convert_run<Index>(runs, n);
  });
}

void fill(Scalar start, std::int64_t step, const Tensor& out) {
  if (start.is_integer()) {
    return generate_into<Index>(out, [&](Index first, Index n, Index* values) {
      map(n, values,
          [&](Index i) { return wrapping(start.integer()) + wrapping(step) * (first + i); });
    });
  }
  // Without a step nothing is added, which would lose the sign of -0.
  const auto value = [&](Index i) {
    return step == 0 ? start.real() : start.real() + static_cast<double>(i * step);
  };
  if (is_floating_point(out.dtype())) {
    return generate_into<float>(out, [&](Index first, Index n, float* values) {
      for (Index i = 0; i < n; ++i) values[i] = static_cast<float>(value(first + i));
    });
  }
  const bool is_bool = out.dtype() == DType::boolean;
  generate_into<Index>(out, [&](Index first, Index n, Index* values) {
    map(n, values, [&](Index i) {
      const double real = value(first + i);
      if (is_bool) return Index{real != 0};
      return std::abs(real) < 0x1p63 ? static_cast<Index>(real) : std::numeric_limits<Index>::min();
    });
  });
}

void fill_normal(std::uint64_t seed, float deviation, const Tensor& out) {
  const Kernels& simd = kernels();
  const noise::Bits key = noise::stream_key(seed, 0);
  generate_into<float>(out, [&](Index first, Index n, float* radii) {
    float angles[kChunk];
    for (Index i = 0; i < n; ++i) {
      const noise::Bits bits = noise::split_mix(key, first + i);
      radii[i] = noise::uniform(bits);
      angles[i] = 2 * std::numbers::pi_v<float> * noise::uniform(bits >> 32);
    }
    simd.unary(UnaryOp::log, radii, n, radii);
    simd.shift_scale(radii, n, 0, -2, radii);
    simd.unary(UnaryOp::sqrt, radii, n, radii);
    simd.shift_scale(radii, n, 0, deviation, radii);
    simd.unary(UnaryOp::cos, angles, n, angles);
    simd.binary(BinaryOp::mul, radii, angles, n, radii);
  });
}

void unary(UnaryOp op, const Tensor& x, const Tensor& out) {
  const auto run = is_floating_point(x.dtype()) ? unary_run<float> : unary_run<Index>;
  for_each_run({&x, &out}, [&](const Runs& runs, Index n) { run(op, runs, n); });
}

void binary(BinaryOp op, const Tensor& a, const Tensor& b, const Tensor& out) {
  const auto run = is_floating_point(a.dtype()) ? binary_run<float> : binary_run<Index>;
  for_each_run({&a, &b, &out}, [&](const Runs& runs, Index n) { run(op, runs, n); });
}

void where(const Tensor& condition, const Tensor& a, const Tensor& b, const Tensor& out) {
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
