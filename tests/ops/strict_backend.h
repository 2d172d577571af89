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
  bool supports(DType /*dtype*/) const override { return true; }
  DType weight_dtype(DType stored, DType /*compute*/) const override { return stored; }

  std::shared_ptr<void> allocate(std::int64_t bytes) override;
  std::int64_t free_memory() override { return 0; }
  void upload(const void* source, void* target, std::int64_t bytes) override;
  void download(const void* source, void* target, std::int64_t bytes) override;
  void synchronize() override {}

  Tensor pack(const Tensor& weight) override;
  std::int64_t expert_bytes(const Tensor& /*experts*/) const override { return 0; }

#define WICK_PRIMITIVE(name, Args) void name(const Args& args) override;
#define WICK_FUSED(name, Args) bool name(const Args& args) override;
  WICK_PRIMITIVE_KERNELS(WICK_PRIMITIVE)
  WICK_FUSED_KERNELS(WICK_FUSED)
#undef WICK_PRIMITIVE
#undef WICK_FUSED

 private:
  Traffic traffic_;
};

}  // namespace wick::test
