#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "core/image_args.h"
#include "core/kernel_args.h"
#include "wick/device.h"
#include "wick/ops.h"

namespace wick {

/// A copy to the host that may still be under way. Calling it waits, and gives the bytes, which
/// stay valid for as long as the function does.
using PendingDownload = std::function<std::span<const std::byte>()>;

/// A launch of a CudaKernel, which describes it.
struct UserKernelArgs {
  static constexpr std::size_t kMaxArguments = 32;

  std::string_view name, source;
  std::array<std::int64_t, 3> blocks;
  int threads, shared_bytes;
  std::span<const Tensor> inputs, outputs;
  std::span<const Scalar> numbers;
};

/// One device's memory, queue and kernels. Work runs in the order it is given.
///
/// Backends only compute: `ops/` has checked the arguments, has allocated the outputs, and calls no
/// kernel whose output is empty. Tensors have any strides unless a comment says otherwise.
class Backend {
 public:
  virtual ~Backend() = default;

  static Backend& of(Device device) { return *device.backend_; }
  static Backend& of(const Tensor& tensor) { return of(tensor.device()); }
  Device device() { return Device(*this); }

  /// "cpu" or "cuda:N".
  virtual std::string name() const = 0;
  /// The hardware in words, for reports.
  virtual std::string description() const = 0;
  /// Whether the host can read and write this device's addresses.
  virtual bool is_host() const = 0;
  /// The dtype that activations are best kept in, for weights stored as `stored`.
  virtual DType compute_dtype(DType stored) const = 0;
  /// The dtype that weights stored as `stored` are best kept in, beside `compute` activations.
  virtual DType weight_dtype(DType stored, DType compute) const = 0;

  // Memory.

  /// Aligned to 64 bytes, and never null. Throws if the device has too little memory.
  virtual std::shared_ptr<void> allocate(std::int64_t bytes) = 0;
  /// How many more bytes could be allocated now.
  virtual std::int64_t free_memory() = 0;
  /// Queues a copy from the host. `source` may be reused as soon as this returns.
  virtual void upload(const void* source, void* target, std::int64_t bytes) = 0;
  /// Copies to the host, after all earlier work.
  virtual void download(const void* source, void* target, std::int64_t bytes) = 0;
  /// Queues a small copy to the host, so that more work can be queued before waiting for it.
  virtual PendingDownload download_later(const void* source, std::int64_t bytes) = 0;
  virtual void synchronize() = 0;
  /// Measures the bytes per second that bandwidth shares refer to: a copy's reads plus writes on a
  /// GPU, plain reads on the CPU.
  virtual double measure_bandwidth() = 0;

  /// Does `work`. A GPU queues its kernels and temporaries on the caller's `stream`, null being the
  /// default stream. `work` neither uploads nor downloads, and no tensor it allocates outlives it.
  virtual void on_stream(void* /*stream*/, const std::function<void()>& work) { work(); }

  /// A copy of a contiguous weight, here or on the host, in the layout that this backend's kernels
  /// read. It is a quantized [rows, in], or [experts, rows, in] in a float or a quantized dtype.
  /// The result has the same shape and dtype, is frozen, and is marked as packed. A backend that
  /// reads float experts as they are returns them unmarked, and without a copy if it can.
  virtual Tensor pack(const Tensor& weight) = 0;
  /// How many bytes apart the matrices of packed experts lie.
  virtual std::int64_t expert_bytes(const Tensor& experts) const = 0;

  // Recording.

  /// Returns a function that does what `step` does. A GPU records the step's kernels, without
  /// running them, into a graph that owns the step's temporaries. So `step` neither uploads nor
  /// downloads, and keeps its inputs and results in tensors that were allocated before.
  virtual std::function<void()> capture(std::function<void()> step) { return step; }
  /// Gets ready, in parallel, every kernel that `work` would launch, and runs none of them.
  /// A backend that compiles nothing does not call `work` at all.
  virtual void prepare(const std::function<void()>& /*work*/) {}

  /// False if this is no CUDA device.
  virtual bool run_user_kernel(const UserKernelArgs& /*args*/) { return false; }

  // Primitive kernels, whose floats include f64. Elementwise operands have the shape of `out`,
  // which may be one of them.

  /// Converts between any two dtypes, as PyTorch does. f8_e4m3 comes only beside itself or a float
  /// dtype; values round to the nearest even and saturate at ±448, and NaN stays NaN.
  /// Only on the host, one may be quantized but not packed, beside contiguous f32, f16 or bf16.
  virtual void copy(const Tensor& x, const Tensor& out) = 0;
  /// Element i of the contiguous `out` becomes start + i × step.
  virtual void fill(Scalar start, std::int64_t step, const Tensor& out) = 0;
  /// Element i of the contiguous float `out` becomes deviation × sqrt(-2 log u) × cos(2π v), where
  /// u and v are `uniform` of the low and the high half of split_mix(stream_key(seed, 0), i).
  virtual void fill_normal(std::uint64_t seed, float deviation, const Tensor& out) = 0;
  /// Element i of the contiguous `out` becomes split_mix(stream_key(seed, 0), i): as i64 its high
  /// 63 bits, and as f32 or f64 its `fraction`.
  virtual void fill_uniform(std::uint64_t seed, const Tensor& out) = 0;
  /// One dtype throughout, which is not bool.
  virtual void unary(UnaryOp op, const Tensor& x, const Tensor& out) = 0;
  /// `a` and `b` have out's dtype, or for comparisons one dtype and a bool `out`. Beside f16 or
  /// bf16, either may also be an f32 scalar, expanded.
  virtual void binary(BinaryOp op, const Tensor& a, const Tensor& b, const Tensor& out) = 0;
  virtual void where(const Tensor& condition, const Tensor& a, const Tensor& b,
                     const Tensor& out) = 0;
  /// Contiguous [outer, n, inner] to [outer, inner]; n may be 0 except for max and argmax. `out`
  /// is i64 for argmax and for sums and products of integers, and otherwise has x's dtype, or
  /// both fit f32. NaN is the highest value, and argmax gives the first of equals.
  virtual void reduce(ReduceOp op, const Tensor& x, const Tensor& out) = 0;
  /// Along the middle of two contiguous [outer, n, inner], both in one float dtype or i64.
  virtual void cumsum(const Tensor& x, const Tensor& out) = 0;
  /// Orders each row of a contiguous [rows, n] by `sort_key`, and equals by their index. The
  /// contiguous i64 [rows, k] receives the first k indices.
  virtual void argsort(const Tensor& x, bool descending, const Tensor& indices) = 0;
  /// Contiguous [outer, n, inner] to [outer, indices, inner], by a contiguous i32 or i64 index.
  /// `out` has x's dtype, or both fit f32. A packed x is [n, inner], beside such an `out`.
  virtual void index_select(const Tensor& x, const Tensor& index, const Tensor& out) = 0;
  /// Reads the table into the values.
  virtual void gather(const IndexedArgs& args) = 0;
  /// Writes the values into the table, or in f32, f64 or i64, adds them to it.
  virtual void scatter(const IndexedArgs& args, bool add) = 0;
  /// [batch, m, k] × [batch, k, n] with k > 0, to a contiguous `out`, all in one float dtype.
  virtual void matmul(const Tensor& a, const Tensor& b, const Tensor& out) = 0;
  virtual void pool(const PoolArgs& args) = 0;

  // Fused kernels.

  /// Contiguous float [rows, n].
  virtual void softmax(const Tensor& x, bool log, const Tensor& out) = 0;
  /// Float [rows, n] with dense rows, to a contiguous `out`.
  virtual void norm(const Tensor& x, const Norm& norm, const Tensor& out) = 0;
  virtual void norm_backward(const NormBackwardArgs& args) = 0;
  virtual void group_norm(const GroupNormArgs& args) = 0;
  virtual void cross_entropy(const CrossEntropyArgs& args) = 0;
  virtual void adamw(const AdamWArgs& args) = 0;
  virtual void linear(const LinearArgs& args) = 0;
  virtual void convolve(const ConvolutionArgs& args) = 0;
  virtual void experts(const ExpertsArgs& args) = 0;
  virtual void rotate_and_cache(const RotaryArgs& args) = 0;
  /// False leaves it to the kernels before and after this one.
  virtual bool decode_attention(const DecodeAttentionArgs& /*args*/) { return false; }
  virtual void attention(const AttentionArgs& args) = 0;
  virtual void attention_backward(const AttentionBackwardArgs& args) = 0;
  virtual void sample(const SampleArgs& args) = 0;
};

}  // namespace wick
