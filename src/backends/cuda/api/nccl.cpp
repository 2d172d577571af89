#include "backends/cuda/api/nccl.h"

#include <fmt/core.h>

namespace wick::cuda::nccl {

Api::Api()
    : library({.name = "NCCL",
               .files = {"libnccl.so.2"},
               .symbols = {WICK_NCCL_FUNCTIONS(WICK_NAME_SYMBOL)},
               .remedy = fmt::format("On Linux, run `pip install nvidia-nccl-cu{}`, and if need be "
                                     "name the library's folder in WICK_CUDA_LIBRARY_PATH.",
                                     toolkit_major())}) {
  WICK_NCCL_FUNCTIONS(WICK_BIND_FUNCTION);
}

std::string Api::version() const {
  int number = 0;
  get_version(&number);
  return dotted_version(number);
}

const Api& api() {
  static const Api instance;
  return instance;
}

}  // namespace wick::cuda::nccl
