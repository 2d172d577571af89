#include "backends/cuda/api/cudnn.h"

#include <fmt/core.h>

#include "core/os/system.h"

namespace wick::cuda::cudnn {
namespace {

LibraryRequest cudnn_request() {
  return {.name = "cuDNN",
          .files = {os::kIsWindows ? "cudnn64_9.dll" : "libcudnn.so.9"},
          .symbols = {WICK_CUDNN_FUNCTIONS(WICK_NAME_SYMBOL)},
          .remedy = fmt::format("Run `pip install nvidia-cudnn-cu{}`, and if need be name the "
                                "library's folder in WICK_CUDA_LIBRARY_PATH.",
                                toolkit_major())};
}

}  // namespace

Api::Api() : library(cudnn_request()) {
  // Its parts ask for each other by name. Only pip's build for Linux says where to look.
  for (const char* part : {"graph", "heuristic", "engines_precompiled", "engines_runtime_compiled",
                           "engines_tensor_ir"}) {
    library.open_companions(os::kIsWindows ? fmt::format("cudnn_{}64_9.dll", part)
                                           : fmt::format("libcudnn_{}.so.9", part));
  }
  WICK_CUDNN_FUNCTIONS(WICK_BIND_FUNCTION);
}

std::string Api::version() const { return dotted_version(get_version()); }

const Api& api() {
  static const Api instance;
  return instance;
}

}  // namespace wick::cuda::cudnn
