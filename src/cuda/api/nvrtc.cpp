#include "cuda/api/nvrtc.h"

#include <fmt/core.h>

namespace wick::cuda::nvrtc {

Api::Api()
    : library({.name = "NVRTC",
               .files = toolkit_files("libnvrtc"),
               .remedy = toolkit_remedy("nvidia-cuda-nvrtc")}) {
  WICK_NVRTC_FUNCTIONS(WICK_BIND_FUNCTION)
  library.open_companions("libnvrtc-builtins.so." + version());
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
