#include "backends/cuda/api/driver.h"

#include "core/fail.h"
#include "core/os/system.h"

namespace wick::cuda::driver {

Api::Api()
    : library({.name = "the NVIDIA driver",
               .files = {os::kIsWindows ? "nvcuda.dll" : "libcuda.so.1"},
               .symbols = {WICK_DRIVER_FUNCTIONS(WICK_NAME_SYMBOL)},
               .remedy = "Install NVIDIA's driver, version 525 or newer; give a container the GPU "
                         "with `--gpus all`."}) {
  WICK_DRIVER_FUNCTIONS(WICK_BIND_FUNCTION);
  if (version() < 12000) {
    fail(
        "cuda: the NVIDIA driver runs CUDA {} at most, and wick needs 12. Install version 525 or "
        "newer.",
        version() / 1000);
  }
}

int Api::version() const {
  int value = 0;
  get_version(&value);
  return value;
}

const Api& api() {
  static const Api instance;
  return instance;
}

void check(Result result, std::string_view action) {
  if (result == 0) return;
  const char* reason = nullptr;
  api().get_error_string(result, &reason);
  fail("cuda: cannot {}: {} (error {})", action, reason != nullptr ? reason : "unknown", result);
}

}  // namespace wick::cuda::driver
