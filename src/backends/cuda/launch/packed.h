#pragma once

#include <string>

#include "backends/cuda/kernels/packed/params.h"
#include "backends/cuda/launch/common.h"

// The launchers for packed weights, whose layout kernels/packed/params.h describes.
namespace wick::cuda::launch {

/// The class in kernels/packed/tile.cuh.
std::string tile_type(DType dtype);
int bytes_of_tile(DType dtype);

/// Rows from `first_row` on, which starts a band, to the contiguous float `out`.
void unpack(Context& context, const Tensor& weight, std::int64_t first_row, const Tensor& out);

void look_up(Context& context, const Tensor& table, const Tensor& index, const Tensor& out);

/// How the rows of a result are dealt out to tasks; see InputParams and PackedLinearParams.
struct Tasks {
  /// 1, 8, 16 or 32, and no more than `max_task_slots`.
  int task_slots = 1;
  std::int64_t slots = 0;
  std::int64_t fan_out = 1;
  const int* rows = nullptr;
  const int* matrices = nullptr;
};

int max_task_slots(const Target& target, DType dtype);

/// The weights may be stacks, the result may have more rows than x, and the norm is a plain
/// RMSNorm.
void multiply_packed(Context& context, const LinearArgs& args, const Tasks& tasks);

}  // namespace wick::cuda::launch
