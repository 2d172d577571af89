#pragma once

#include "core/backend.h"

// The work behind the Backend methods of the same names, which are described there.
namespace wick::cpu {

double measure_bandwidth();

// elementwise.cpp
void copy(const Tensor& x, const Tensor& out);
void unary(UnaryOp op, const Tensor& x, const Tensor& out);
void binary(BinaryOp op, const Tensor& a, const Tensor& b, const Tensor& out);
void where(const Tensor& condition, const Tensor& a, const Tensor& b, const Tensor& out);

// fill.cpp
void fill(Scalar start, std::int64_t step, const Tensor& out);
void fill_normal(std::uint64_t seed, float deviation, const Tensor& out);
void fill_uniform(std::uint64_t seed, const Tensor& out);

// indexed.cpp
void gather(const IndexedArgs& args);
void scatter(const IndexedArgs& args, bool add);

// ordering.cpp
void cumsum(const Tensor& x, const Tensor& out);
void argsort(const Tensor& x, bool descending, const Tensor& indices);

// training.cpp
void norm_backward(const NormBackwardArgs& args);
void cross_entropy(const CrossEntropyArgs& args);
void adamw(const AdamWArgs& args);

// rows.cpp
void softmax(const Tensor& x, bool log, const Tensor& out);
void norm(const Tensor& x, const Norm& norm, const Tensor& out);
void index_select(const Tensor& x, const Tensor& index, const Tensor& out);

// A file each.
void reduce(ReduceOp op, const Tensor& x, const Tensor& out);
void matmul(const Tensor& a, const Tensor& b, const Tensor& out);
void linear(const LinearArgs& args);
void convolve(const ConvolutionArgs& args);
void group_norm(const GroupNormArgs& args);
void pool(const PoolArgs& args);
void experts(const ExpertsArgs& args);
void rotate_and_cache(const RotaryArgs& args);
void attention(const AttentionArgs& args);
void attention_backward(const AttentionBackwardArgs& args);
void sample(const SampleArgs& args);

// quantized/linear.cpp: `linear` with packed weights.
void quantized_linear(const LinearArgs& args);
// precise_linear.cpp: the same for `LinearArgs::precise`.
void precise_quantized_linear(const LinearArgs& args);

}  // namespace wick::cpu
