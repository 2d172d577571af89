#include "backends/cuda/api/nvrtc.h"

#include <fmt/core.h>

#include "core/os/system.h"

namespace wick::cuda::nvrtc {

Api::Api()
    : library(toolkit_request({.name = "NVRTC",
                               .linux_file = "libnvrtc.so.{}",
                               .windows_file = "nvrtc64_{}0_0.dll",
                               .package = "nvidia-cuda-nvrtc",
                               .symbols = {WICK_NVRTC_FUNCTIONS(WICK_NAME_SYMBOL)}})) {
  WICK_NVRTC_FUNCTIONS(WICK_BIND_FUNCTION);
  library.open_companions(os::kIsWindows ? "nvrtc-builtins64_"
                                         : "libnvrtc-builtins.so." + version());
}

std::string Api::version() const {
  int major = 0;
  int minor = 0;
  get_version(&major, &minor);
  return fmt::format("{}.{}", major, minor);
}

const Api& api() {
  static const Api instance;
  return instance;
}

}  // namespace wick::cuda::nvrtc
