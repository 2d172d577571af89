#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "backends/cpu/elements.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/quantized/packing.h"
#include "backends/cpu/thread_pool.h"
#include "core/fail.h"
#include "core/tensor_impl.h"

namespace wick::cpu {
namespace {

/// Fills each row of a contiguous `out` by compute(row of x, n, f32 result), plus that row of a
/// `residual` like `out`, if there is one.
void map_rows(const Tensor& x, const Tensor& residual, const Tensor& out,
              FunctionRef<void(const Elements&, Index, float*)> compute) {
  constexpr Index kPasses = 3;
  const Index n = x.size(1);
  const Index stride = x.stride(0);
  const Elements source(x);
  const Elements target(out);
  const Elements addends = residual.defined() ? Elements(residual) : Elements();
  parallel_for(x.size(0), kPasses * n, [&](Index begin, Index end) {
    const Scratch buffer = target.dtype == DType::f32 ? Scratch() : Scratch(2 * n);
    for (Index row = begin; row < end; ++row) {
      float* result = (target + row * n).array_or(buffer.data());
      compute(source + row * stride, n, result);
      if (residual.defined()) {
        float* spare = target.dtype == DType::f32 ? nullptr : buffer.data() + n;
        kernels().binary(BinaryOp::add, result, read(addends + row * n, n, spare), n, result);
      }
      write(result, n, target + row * n);
    }
  });
}

Index read_pick(const Elements& index, Index size) {
  Index pick = 0;
  read_into(index, 1, &pick);
  if (pick < 0 || pick >= size)
    fail("index_select: index {} is out of range for size {}", pick, size);
  return pick;
}

/// Along the last dimension, where finding an element would take longer than moving it.
template <std::size_t kSize>
void select_columns(const Tensor& x, const Tensor& index, const Tensor& out) {
  const Index n = x.size(1);
  const Elements indices(index);
  std::vector<Index> picks(index.numel());
  for (Index i = 0; i < std::ssize(picks); ++i) picks[i] = read_pick(indices + i, n);
  parallel_for(x.size(0), std::ssize(picks), [&](Index begin, Index end) {
    std::byte* to = (Elements(out) + begin * std::ssize(picks)).data;
    for (Index row = begin; row < end; ++row) {
      const std::byte* from = (Elements(x) + row * n).data;
      for (const Index pick : picks) {
        std::memcpy(to, from + pick * kSize, kSize);
        to += kSize;
      }
    }
  });
}

void select_packed_rows(const Tensor& table, const Tensor& index, const Tensor& out) {
  const Panels panels(table);
  const Index width = table.size(1);
  const Elements indices(index);
  const Tensor rows = out.view({index.numel(), width});
  parallel_for(index.numel(), width, [&](Index begin, Index end) {
    const Tensor stored = Tensor::empty({width}, table.dtype());
    for (Index i = begin; i < end; ++i) {
      panels.read_row(read_pick(indices + i, panels.rows()), data_as<blocks::Byte>(stored));
      copy({stored, rows.select(0, i)});
    }
  });
}

}  // namespace

bool softmax(const SoftmaxArgs& args) {
  const auto& [x, log, out] = args;
  const Kernels& simd = kernels();
  map_rows(x, {}, out, [&](const Elements& row, Index n, float* result) {
    const float* values = read(row, n, result);
    const float highest = simd.highest(values, n);
    if (log) {
      // Subtracting in two steps keeps the small logarithm from being lost in a large maximum.
      simd.shift_scale(values, n, -highest, 1, result);
      simd.shift_scale(result, n, -std::log(simd.sum_exp(result, n, 0, nullptr)), 1, result);
    } else {
      simd.shift_scale(result, n, 0, 1 / simd.sum_exp(values, n, highest, result), result);
    }
  });
  return true;
}

bool norm(const NormArgs& args) {
  map_rows(args.x, args.residual, args.out, RowNorm(args.norm));
  return true;
}

void index_select(const IndexSelectArgs& args) {
  const auto& [x, index, out] = args;
  if (is_packed(x)) return select_packed_rows(x, index, out);
  if (x.size(2) == 1 && x.size(0) > 1 && x.dtype() == out.dtype()) {
    if (size_of(x.dtype()) == 2) return select_columns<2>(x, index, out);
    if (size_of(x.dtype()) == 4) return select_columns<4>(x, index, out);
  }
  const Index n = x.size(1);
  const Index inner = x.size(2);
  const Index picks = index.numel();
  const Elements source(x);
  const Elements indices(index);
  const Elements target(out);
  parallel_for(x.size(0) * picks, inner, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      const Index pick = read_pick(indices + row % picks, n);
      const Elements from = source + (row / picks * n + pick) * inner;
      const Elements to = target + row * inner;
      if (from.dtype == to.dtype) {
        move_elements(from, inner, to);
        continue;
      }
      float buffer[kChunk];
      for (Index i = 0; i < inner; i += kChunk) {
        const Index count = std::min(kChunk, inner - i);
        write(read(from + i, count, (to + i).array_or(buffer)), count, to + i);
      }
    }
  });
}

}  // namespace wick::cpu
