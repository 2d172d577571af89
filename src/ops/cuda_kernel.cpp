#include "wick/cuda_kernel.h"

#include <algorithm>

#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/arguments.h"

namespace wick {

CudaKernel::CudaKernel(std::string name, std::string source)
    : name_(std::move(name)), source_(std::move(source)) {
  const auto is_plain = [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  if (name_.empty() || !std::ranges::all_of(name_, is_plain)) {
    fail("CudaKernel: name must be letters, digits and underscores, but is {}", quote(name_));
  }
}

void CudaKernel::operator()(const Launch& launch, const Tensors& inputs, const Tensors& outputs,
                            const std::vector<Scalar>& numbers) const {
  const std::size_t count = inputs.size() + outputs.size() + numbers.size();
  if (outputs.empty() || count > UserKernelArgs::kMaxArguments) {
    fail("{}: a kernel takes an output, and at most {} arguments, but got {} and {}", name_,
         UserKernelArgs::kMaxArguments, outputs.size(), count);
  }
  if (is_recorded(inputs)) {
    fail("{}: an input requires a gradient, so launch the kernel from a CustomOp", name_);
  }
  if (launch.shared_bytes < 0) {
    fail("{}: shared_bytes must be 0 or more, but is {}", name_, launch.shared_bytes);
  }
  Arguments check(name_);
  for (const Tensor& input : inputs) check("each input", input).contiguous();
  for (const Tensor& output : outputs) check("each output", output).contiguous().writable();
  if (!Backend::of(outputs[0])
           .run_user_kernel({name_, source_, launch.blocks, launch.threads, launch.shared_bytes,
                             inputs, outputs, numbers})) {
    fail("{}: a CUDA kernel's tensors must be on a GPU, but are on {}", name_,
         outputs[0].device().name());
  }
}

}  // namespace wick
