#pragma once

#include "backends/cuda/kernels/linear_epilogue.cuh"
#include "backends/cuda/kernels/packed/params.h"

// What a mixture of experts does around its products. The host never learns the routing.
namespace wick::cuda {

/// One block. An expert's choices take their slots in any order, which changes no result.
template <int kExperts>
struct Group {
  using Params = GroupingParams;

  static void run(const Params& p) {
    __shared__ int counts[kExperts];
    __shared__ int next_slot[kExperts];
    begin_kernel();
    const auto for_each = [](int count, auto visit) {
      for (int i = threadIdx.x; i < count; i += blockDim.x) visit(i);
      __syncthreads();
    };
    for_each(p.tasks * p.task_slots, [&](int slot) { p.rows[slot] = -1; });
    for_each(p.tasks, [&](int task) { p.matrices[task] = -1; });
    for_each(kExperts, [&](int expert) { counts[expert] = 0; });
    for_each(p.choices, [&](int choice) {
      if (is_in_range(p.chosen[choice], kExperts, p.fault)) atomicAdd(&counts[p.chosen[choice]], 1);
    });
    for_each(kExperts, [&](int expert) {
      const auto tasks_of = [&](int other) { return ceil_div(counts[other], p.task_slots); };
      int first_task = 0;
      for (int other = 0; other < expert; ++other) first_task += tasks_of(other);
      for (int i = 0; i < tasks_of(expert); ++i) p.matrices[first_task + i] = expert;
      next_slot[expert] = first_task * p.task_slots;
    });
    for_each(p.choices, [&](int choice) {
      const u32 expert = p.chosen[choice];
      if (expert < kExperts) p.rows[atomicAdd(&next_slot[expert], 1)] = choice;
    });
  }
};

/// Adds up each token's results, by their shares.
template <typename Finish>
struct Mix {
  using Params = MixingParams;

  static void run(const Params& p) {
    begin_kernel();
    const i64 width = p.epilogue.columns;
    for (i64 i = thread_in_grid(); i < p.epilogue.tokens * width; i += threads_in_grid()) {
      const i64 token = i / width;
      float sum = 0;
#pragma unroll 4
      for (i64 choice = token * p.active; choice < (token + 1) * p.active; ++choice) {
        sum += p.shares[choice] * p.results[choice * width + i % width];
      }
      Finish::template store<1>(p.epilogue, token, i % width, {sum}, {0});
    }
  }
};

}  // namespace wick::cuda
