#include "cuda/api/cublas_lt.h"

namespace wick::cuda::cublas_lt {

Api::Api()
    : library(
          {.name = "cuBLASLt",
           .files = toolkit_files("libcublasLt"),
           .remedy = toolkit_remedy("nvidia-cublas")}){WICK_CUBLAS_LT_FUNCTIONS(WICK_BIND_FUNCTION)}

      std::string Api::version() const {
  return dotted_version(get_version());
}

const Api& api() {
  static const Api instance;
  return instance;
}

}  // namespace wick::cuda::cublas_lt
