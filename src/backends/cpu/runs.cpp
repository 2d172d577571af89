#include "backends/cpu/runs.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/thread_pool.h"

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
    Runs runs = origins;
    const auto advance = [&](int dim, Index steps) {
      for (std::size_t i = 0; i < operands.size(); ++i) {
        runs[i].data += steps * nest.strides[i][dim] * runs[i].size;
      }
    };
    // Only the first run is found by division, which takes as long as a short run does.
    std::array<Index, Shape::kMaxRank> place{};
    place[inner] = begin % runs_per_row * kChunk;
    Index row = begin / runs_per_row;
    for (int dim = inner - 1; dim >= 0; --dim) {
      place[dim] = row % nest.shape[dim];
      row /= nest.shape[dim];
    }
    for (int dim = 0; dim <= inner; ++dim) advance(dim, place[dim]);
    for (Index run = begin; run < end; ++run) {
      body(runs, std::min(kChunk, length - place[inner]));
      for (int dim = inner; dim >= 0; --dim) {
        const Index step = dim == inner ? kChunk : 1;
        const Index next = place[dim] + step < nest.shape[dim] ? place[dim] + step : 0;
        advance(dim, next - std::exchange(place[dim], next));
        if (next > 0) break;
      }
    }
  };
  const Index count = nest.shape.numel() / length * runs_per_row;
  if (order == Order::row_major) return visit(0, count);
  parallel_for(count, std::min(length, kChunk), visit);
}

}  // namespace wick::cpu
