#include "cpu/runs.h"

#include <algorithm>

#include "cpu/thread_pool.h"

namespace wick::cpu {
namespace {

/// Whether x is contiguous or repeats one element, and then sets `run` to it.
bool is_one_run(const Tensor& x, Elements& run) {
  const bool repeats = std::ranges::all_of(x.strides(), [](Index stride) { return stride == 0; });
  run = Elements(x, repeats ? 0 : 1);
  return repeats || x.is_contiguous();
}

}  // namespace

void for_each_run(std::initializer_list<const Tensor*> operands,
                  FunctionRef<void(const Runs&, Index)> body, Order order) {
  const Tensor* const* tensors = operands.begin();
  Runs origins;
  // For small tensors, a loop nest would take longer than the work.
  if (const Index n = tensors[0]->numel(); n <= kChunk) {
    std::size_t i = 0;
    while (i < operands.size() && is_one_run(*tensors[i], origins[i])) ++i;
    if (i == operands.size()) return body(origins, n);
  }

  const LoopNest nest(operands);
  const int inner = nest.shape.rank() - 1;
  const Index length = nest.shape[inner];
  const Index runs_per_row = ceil_div(length, kChunk);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    origins[i] = Elements(*tensors[i], nest.strides[i][inner]);
  }
  const auto visit = [&](Index begin, Index end) {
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
  };
  const Index count = nest.shape.numel() / length * runs_per_row;
  if (order == Order::row_major) return visit(0, count);
  parallel_for(count, std::min(length, kChunk), visit);
}

}  // namespace wick::cpu
