#include "cuda/api/cublas_lt.h"

#include <fmt/core.h>

namespace wick::cuda::cublas_lt {

Api::Api()
    : library(
          {.name = "cuBLASLt",
           .files = toolkit_files("libcublasLt"),
           .remedy = toolkit_remedy("nvidia-cublas")}){WICK_CUBLAS_LT_FUNCTIONS(WICK_BIND_FUNCTION)}

      std::string Api::version() const {
  const std::size_t value = get_version();
  return fmt::format("{}.{}.{}", value / 10000, value / 100 % 100, value % 100);
}

const Api& api() {
  static const Api instance;
  return instance;
}

}  // namespace wick::cuda::cublas_lt
