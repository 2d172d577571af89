#include "backends/cuda/api/cublas_lt.h"

namespace wick::cuda::cublas_lt {

Api::Api()
    : library(toolkit_request({.name = "cuBLASLt",
                               .linux_file = "libcublasLt.so.{}",
                               .windows_file = "cublasLt64_{}.dll",
                               .package = "nvidia-cublas",
                               .symbols = {WICK_CUBLAS_LT_FUNCTIONS(WICK_NAME_SYMBOL)}})) {
  WICK_CUBLAS_LT_FUNCTIONS(WICK_BIND_FUNCTION);
}

std::string Api::version() const { return dotted_version(get_version()); }

const Api& api() {
  static const Api instance;
  return instance;
}

}  // namespace wick::cuda::cublas_lt
