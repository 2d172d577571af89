#include "cuda/cuda.h"

#include "core/fail.h"

namespace wick::cuda {

bool gpu_present() { return false; }
Backend& open_gpu(int /*index*/) { fail("cuda: this build has no CUDA backend"); }
Backend& open_dry_run(std::string_view /*architecture*/) { return open_gpu(0); }
std::vector<std::string> kernel_names(Backend& /*backend*/) { return {}; }
Report report() { return {.problem = "this build has no CUDA backend"}; }

}  // namespace wick::cuda
