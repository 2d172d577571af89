#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>

#include "backends/cuda/dnn_descriptors.h"

namespace wick::cuda {

/// Convolutions, less their bias, through cuDNN. The GPU's context has to be current during every
/// call.
class Dnn {
 public:
  /// Throws if the library is missing or cannot start.
  explicit Dnn(driver::Stream stream);

  /// Nothing if cuDNN has no suitable engine.
  std::optional<std::int64_t> workspace_bytes(const ConvolutionArgs& args);
  void convolve(const ConvolutionArgs& args, void* workspace);

 private:
  struct Plan {
    DnnDescriptors descriptors;
    /// Null if there is none.
    cudnn::Descriptor execution = nullptr;
    std::int64_t workspace_bytes = 0;
  };
  struct Deleter {
    void operator()(cudnn::Handle handle) const { cudnn::api().destroy(handle); }
  };
  /// The pass, the dtype, the layout, the windows, and each tensor's sizes and alignment.
  using PlanKey = std::array<std::int64_t, 24>;

  const Plan& plan_for(const ConvolutionArgs& args);
  Plan make_plan(const ConvolutionArgs& args) const;

  std::unique_ptr<cudnn::SessionHandle, Deleter> handle_;
  std::map<PlanKey, Plan> plans_;
};

}  // namespace wick::cuda
