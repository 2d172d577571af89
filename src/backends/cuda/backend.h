#pragma once

#include <mutex>

#include "backends/cuda/context.h"
#include "core/backend.h"
#include "core/interrupt.h"

namespace wick::cuda {

/// Hands each call, under a lock, to the context or to a launcher in launch/.
class CudaBackend final : public Backend {
 public:
  CudaBackend(std::string name, std::unique_ptr<Gpu> gpu)
      : name_(std::move(name)), description_(gpu->description()), context_(std::move(gpu)) {}

  /// The context, locked for as long as this lives.
  class Locked {
   public:
    Locked(std::recursive_mutex& mutex, Context& context)
        : lock_(lock_device(mutex), std::adopt_lock), context_(context) {}
    Context* operator->() const { return &context_; }
    Context& operator*() const { return context_; }

   private:
    std::lock_guard<std::recursive_mutex> lock_;
    Context& context_;
  };

  Locked context() { return {mutex_, context_}; }

  std::string name() const override { return name_; }
  std::string description() const override { return description_; }
  bool is_host() const override { return false; }
  DType compute_dtype(DType stored) const override;
  DType weight_dtype(DType /*stored*/, DType compute) const override { return compute; }

  std::shared_ptr<void> allocate(std::int64_t bytes) override;
  std::int64_t free_memory() override;
  void upload(const void* source, void* target, std::int64_t bytes) override;
  void download(const void* source, void* target, std::int64_t bytes) override;
  PendingDownload download_later(const void* source, std::int64_t bytes) override;
  void synchronize() override;
  double measure_bandwidth() override;

  std::function<void()> capture(std::function<void()> step) override;
  void prepare(const std::function<void()>& work) override;
  void on_stream(void* stream, const std::function<void()>& work) override;

  bool run_user_kernel(const UserKernelArgs& args) override;

  Tensor pack(const Tensor& weight) override;
  std::int64_t expert_bytes(const Tensor& experts) const override;

  void copy(const Tensor& x, const Tensor& out) override;
  void fill(Scalar start, std::int64_t step, const Tensor& out) override;
  void fill_normal(std::uint64_t seed, float deviation, const Tensor& out) override;
  void fill_uniform(std::uint64_t seed, const Tensor& out) override;
  void unary(UnaryOp op, const Tensor& x, const Tensor& out) override;
  void binary(BinaryOp op, const Tensor& a, const Tensor& b, const Tensor& out) override;
  void where(const Tensor& condition, const Tensor& a, const Tensor& b, const Tensor& out) override;
  void reduce(ReduceOp op, const Tensor& x, const Tensor& out) override;
  void cumsum(const Tensor& x, const Tensor& out) override;
  void argsort(const Tensor& x, bool descending, const Tensor& indices) override;
  void gather(const IndexedArgs& args) override;
  void scatter(const IndexedArgs& args, bool add) override;
  void softmax(const Tensor& x, bool log, const Tensor& out) override;
  void norm(const Tensor& x, const Norm& norm, const Tensor& out) override;
  void norm_backward(const NormBackwardArgs& args) override;
  void cross_entropy(const CrossEntropyArgs& args) override;
  void adamw(const AdamWArgs& args) override;
  void index_select(const Tensor& x, const Tensor& index, const Tensor& out) override;
  void matmul(const Tensor& a, const Tensor& b, const Tensor& out) override;
  void linear(const LinearArgs& args) override;
  void group_norm(const GroupNormArgs& args) override;
  void convolve(const ConvolutionArgs& args) override;
  void pool(const PoolArgs& args) override;
  void experts(const ExpertsArgs& args) override;
  void rotate_and_cache(const RotaryArgs& args) override;
  bool decode_attention(const DecodeAttentionArgs& args) override;
  void attention(const AttentionArgs& args) override;
  void attention_backward(const AttentionBackwardArgs& args) override;
  void sample(const SampleArgs& args) override;

 private:
  std::string name_;
  std::string description_;
  std::recursive_mutex mutex_;
  Context context_;
};

}  // namespace wick::cuda
