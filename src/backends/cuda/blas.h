#pragma once

#include <array>
#include <map>
#include <memory>

#include "backends/cuda/api/cublas_lt.h"
#include "backends/cuda/gpu.h"

namespace wick::cuda {

/// Dense products through cuBLASLt. The GPU's context has to be current during every call.
class Blas {
 public:
  static constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;

  /// Throws if the library is missing.
  Blas();
  ~Blas();

  /// False if cuBLASLt has no kernel for this product.
  bool multiply(const Product& product, driver::Stream stream);

 private:
  struct Plan;
  struct Deleter {
    void operator()(cublas_lt::Handle handle) const { cublas_lt::api().destroy(handle); }
    void operator()(void* memory) const { driver::api().memory_free(memory); }
  };
  /// Sizes, strides, types, and whether there is a bias.
  using PlanKey = std::array<std::int64_t, 15>;
  using Alignments = std::array<std::uint32_t, 4>;

  const Plan& plan_for(const Product& product);

  std::unique_ptr<cublas_lt::LibraryHandle, Deleter> handle_;
  std::unique_ptr<void, Deleter> workspace_;
  std::map<std::pair<PlanKey, Alignments>, std::unique_ptr<Plan>> plans_;
};

}  // namespace wick::cuda
