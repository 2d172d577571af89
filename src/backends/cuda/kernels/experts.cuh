#pragma once

#include "backends/cuda/kernels/params.h"

// What a mixture of experts does around its products. The host never learns the routing. A choice
// is one of a token's active experts; token t has those from t × active on.
namespace wick::cuda {

/// Gives the choices of each expert neighbouring slots, and cuts those into tasks.
struct GroupingParams {
  static constexpr int kThreads = 1024;

  const int* chosen;
  int choices, experts;
  /// An expert's tasks are about equally large, and all but the last have a multiple of `unit`.
  int task_count, task_slots, unit;
  Task* tasks;
  /// Each expert's first slot, and each choice's place among its expert's.
  int *starts, *places;
  IndexFault* fault;
};

struct GatheringParams {
  GroupingParams groups;
  const void* x;
  i64 x_stride;
  int width, fan_out;
  /// For each slot: its input, and its choice.
  void* inputs;
  int* rows;
  /// If x's rows have scales: those, and the slots'.
  const float* x_scales;
  float* scales;
};

struct MixingParams {
  /// [choices, width].
  const void* results;
  const float* shares;
  int active;
  EpilogueParams epilogue;
};

}  // namespace wick::cuda

#ifdef __CUDACC__

#include "backends/cuda/kernels/linear_epilogue.cuh"

namespace wick::cuda {

/// One block, with a thread for each expert. An expert's choices take their slots in any order,
/// which changes no result.
struct Group {
  using Params = GroupingParams;
  static constexpr int kAtOnce = 8;

  static void count_choices(const Params& p, int* counts) {
    for (int first = threadIdx.x; first < p.choices; first += kAtOnce * blockDim.x) {
      int experts[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        experts[i] = p.chosen[min(first + i * blockDim.x, p.choices - 1)];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int choice = first + i * blockDim.x;
        if (choice < p.choices && is_in_range(experts[i], p.experts, p.fault))
          p.places[choice] = atomicAdd(&counts[experts[i]], 1);
      }
    }
  }

  static void run(const Params& p) {
    __shared__ int counts[Params::kThreads];
    const int expert = threadIdx.x;
    counts[expert] = 0;
    begin_kernel();
    __syncthreads();
    count_choices(p, counts);
    __syncthreads();

    const int count = counts[expert];
    const int units = ceil_div(count, p.unit);
    const int own_tasks = ceil_div(count, p.task_slots);
    const int start = block_prefix(count).before;
    const Prefix tasks = block_prefix(own_tasks);
    if (expert < p.experts) p.starts[expert] = start;
    for (int i = 0, first = 0; i < own_tasks; ++i) {
      const int end = min(static_cast<int>(i64{i + 1} * units / own_tasks) * p.unit, count);
      p.tasks[tasks.before + i] = {expert, start + first, end - first};
      first = end;
    }
    for (int i = tasks.total + threadIdx.x; i < p.task_count; i += blockDim.x) p.tasks[i] = {};
  }
};

/// A block copies a row of x to the slots of its choices.
template <typename T, int kWidth>
struct Gather {
  using Params = GatheringParams;
  using Vector = Vec<T, kWidth>;

  static void run(const Params& p) {
    __shared__ int slots[kWarpSize];
    begin_kernel();
    const auto* row =
        reinterpret_cast<const Vector*>(static_cast<const T*>(p.x) + blockIdx.x * p.x_stride);
    const int vectors = p.width / kWidth;
    for (int first = 0; first < p.fan_out; first += kWarpSize) {
      const int count = min(p.fan_out - first, kWarpSize);
      __syncthreads();
      if (threadIdx.x < count)
        slots[threadIdx.x] = take_slot(p, blockIdx.x * p.fan_out + first + threadIdx.x);
      __syncthreads();
      for (int at = threadIdx.x; at < vectors; at += blockDim.x) {
        const Vector vector = row[at];
        for (int i = 0; i < count; ++i) {
          if (slots[i] >= 0) static_cast<Vector*>(p.inputs)[i64{slots[i]} * vectors + at] = vector;
        }
      }
    }
  }

  /// -1 for an expert out of range.
  static int take_slot(const Params& p, int choice) {
    const int expert = p.groups.chosen[choice];
    const int place = p.groups.places[choice];
    if (expert < 0 || expert >= p.groups.experts) return -1;
    const int slot = p.groups.starts[expert] + place;
    p.rows[slot] = choice;
    if (p.scales) p.scales[slot] = p.x_scales[blockIdx.x];
    return slot;
  }
};

/// Adds up each token's results, by their shares. Blocks along x take tokens.
template <typename Finish, int kWidth>
struct Mix {
  using Params = MixingParams;

  static void run(const Params& p) {
    begin_kernel();
    const i64 token = blockIdx.x;
    const i64 width = p.epilogue.columns;
    const i64 column = (i64{blockIdx.y} * blockDim.x + threadIdx.x) * kWidth;
    if (column >= width) return;
    const auto addends = Finish::template fetch<kWidth>(p.epilogue, token, column);
    Vec<float, kWidth> sums{};
    constexpr int kAtOnce = 8;
    for (int first = 0; first < p.active; first += kAtOnce) {
      Packed<typename Finish::T, kWidth> results[kAtOnce];
      float shares[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i >= p.active) break;
        const i64 choice = token * p.active + first + i;
        results[i] = load_packed<typename Finish::T, kWidth>(p.results, choice * width + column);
        shares[i] = p.shares[choice];
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i >= p.active) break;
        const auto result = to_floats<typename Finish::T, kWidth>(results[i]);
#pragma unroll
        for (int j = 0; j < kWidth; ++j) sums[j] += shares[i] * result[j];
      }
    }
    Finish::store(p.epilogue, token, column, sums, sums, addends);
  }
};

}  // namespace wick::cuda

#endif
