#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "core/backend.h"

namespace wick::test {

/// A device that is not the host. It throws on any call that breaks Backend's contract, and keeps
/// a record of the traffic. Of the kernels, it runs only `copy` and `fill`.
class StrictBackend final : public Backend {
 public:
  /// The sizes in bytes, in the order of the calls.
  struct Traffic {
    std::vector<std::int64_t> allocations;
    std::vector<std::int64_t> uploads;
    std::vector<std::int64_t> downloads;
    int copies = 0;
  };

  /// What has happened since the last call.
  Traffic take_traffic() { return std::exchange(traffic_, {}); }

  std::string name() const override { return "strict"; }
  std::string description() const override { return name(); }
  bool is_host() const override { return false; }
  DType compute_dtype(DType stored) const override { return stored; }
  DType weight_dtype(DType stored, DType /*compute*/) const override { return stored; }

  std::shared_ptr<void> allocate(std::int64_t bytes) override;
  std::int64_t free_memory() override { return 0; }
  void upload(const void* source, void* target, std::int64_t bytes) override;
  void download(const void* source, void* target, std::int64_t bytes) override;
  PendingDownload download_later(const void* source, std::int64_t bytes) override;
  void synchronize() override {}
  double measure_bandwidth() override { return 0; }

  Tensor pack(const Tensor& weight) override;
  std::int64_t expert_bytes(const Tensor& /*experts*/) const override { return 0; }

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
  void attention(const AttentionArgs& args) override;
  void attention_backward(const AttentionBackwardArgs& args) override;
  void sample(const SampleArgs& args) override;

 private:
  Traffic traffic_;
};

}  // namespace wick::test
