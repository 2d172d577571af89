#pragma once

#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// How a product starts. One that has to wait for its tasks lets the next kernel start only then,
/// so that one may read the same tasks early.
inline void begin_product(bool reads_early) {
  if (!reads_early) wait_for_inputs();
  release_next_kernel();
}

/// One with a matrix out of range is reported, and is empty. These loads pass the L1 cache by,
/// which before the wait may still hold an earlier layer's tasks.
inline Task task_at(const TaskList& list, int index) {
  if (list.listed) {
    const Task* task = list.listed + index;
    return {__ldcg(&task->matrix), __ldcg(&task->first), __ldcg(&task->count)};
  }
  const int matrix = list.matrices ? __ldcg(list.matrices + index) : 0;
  if (list.matrices && !is_in_range(matrix, list.matrix_count, list.fault)) return {};
  const int first = index * list.task_slots;
  return {matrix, first, min(list.task_slots, list.slots - first)};
}

inline int row_of_slot(const TaskList& list, int slot) {
  return list.rows ? list.rows[slot] : slot;
}

}  // namespace wick::cuda
