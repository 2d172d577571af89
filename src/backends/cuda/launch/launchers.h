#pragma once

#include "backends/cuda/context.h"

// One function for each kernel family of Backend. Each picks a variant and a launch shape.
namespace wick::cuda::launch {

void run_user_kernel(Context& context, const UserKernelArgs& args);

#define WICK_PRIMITIVE(name, Args) void name(Context& context, const Args& args);
#define WICK_FUSED(name, Args) bool name(Context& context, const Args& args);
WICK_PRIMITIVE_KERNELS(WICK_PRIMITIVE)
WICK_FUSED_KERNELS(WICK_FUSED)
#undef WICK_PRIMITIVE
#undef WICK_FUSED

/// Takes any mix of float dtypes. `addend` is laid out as `out` is, whose rows are dense, and
/// `bias` is one such row.
void matmul(Context& context, const Tensor& a, const Tensor& b, const Tensor& out,
            const Tensor& addend = {}, const Tensor& bias = {});
Tensor pack(Context& context, const Tensor& weight, Device device);
std::int64_t packed_matrix_bytes(const Tensor& weight);

}  // namespace wick::cuda::launch
