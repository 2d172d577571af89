#pragma once

#include "backends/cuda/context.h"

// One function for each kernel family of Backend. Each picks a variant and a launch shape.
namespace wick::cuda::launch {

void run_user_kernel(Context& context, const UserKernelArgs& args);

void copy(Context& context, const Tensor& x, const Tensor& out);
void fill(Context& context, Scalar start, std::int64_t step, const Tensor& out);
void fill_normal(Context& context, std::uint64_t seed, float deviation, const Tensor& out);
void fill_uniform(Context& context, std::uint64_t seed, const Tensor& out);
void unary(Context& context, UnaryOp op, const Tensor& x, const Tensor& out);
void binary(Context& context, BinaryOp op, const Tensor& a, const Tensor& b, const Tensor& out);
void where(Context& context, const Tensor& condition, const Tensor& a, const Tensor& b,
           const Tensor& out);

void reduce(Context& context, ReduceOp op, const Tensor& x, const Tensor& out);
void cumsum(Context& context, const Tensor& x, const Tensor& out);
void argsort(Context& context, const Tensor& x, bool descending, const Tensor& indices);
void gather(Context& context, const IndexedArgs& args);
void scatter(Context& context, const IndexedArgs& args, bool add);
void softmax(Context& context, const Tensor& x, bool log, const Tensor& out);
void norm(Context& context, const Tensor& x, const Norm& norm, const Tensor& out);
void norm_backward(Context& context, const NormBackwardArgs& args);
void cross_entropy(Context& context, const CrossEntropyArgs& args);
void adamw(Context& context, const AdamWArgs& args);
void index_select(Context& context, const Tensor& x, const Tensor& index, const Tensor& out);

/// Takes any mix of float dtypes. `addend` is laid out as `out` is, whose rows are dense, and
/// `bias` is one such row.
void matmul(Context& context, const Tensor& a, const Tensor& b, const Tensor& out,
            const Tensor& addend = {}, const Tensor& bias = {});
void linear(Context& context, const LinearArgs& args);
void group_norm(Context& context, const GroupNormArgs& args);
void convolve(Context& context, const ConvolutionArgs& args);
void pool(Context& context, const PoolArgs& args);
Tensor pack(Context& context, const Tensor& weight, Device device);
std::int64_t packed_matrix_bytes(const Tensor& weight);
void experts(Context& context, const ExpertsArgs& args);
void rotate_and_cache(Context& context, const RotaryArgs& args);
bool try_decode_attention(Context& context, const DecodeAttentionArgs& args);
void attention(Context& context, const AttentionArgs& args);
void attention_backward(Context& context, const AttentionBackwardArgs& args);
void sample(Context& context, const SampleArgs& args);

}  // namespace wick::cuda::launch
