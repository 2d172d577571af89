#include "cuda/api/cudnn.h"

#include <fmt/core.h>

namespace wick::cuda::cudnn {
namespace {

LibraryRequest cudnn_request() {
  return {.name = "cuDNN",
          .files = {"libcudnn.so.9"},
          .remedy = fmt::format("Run `pip install nvidia-cudnn-cu{}`, and if need be name the "
                                "library's folder in WICK_CUDA_LIBRARY_PATH.",
                                toolkit_major())};
}

}  // namespace

// clang-format off
Api::Api() : library(cudnn_request()) {
  // Its parts ask for each other by name. Only pip's build says where to look.
  library.open_companions("libcudnn_graph.so.9");
  library.open_companions("libcudnn_heuristic.so.9");
  library.open_companions("libcudnn_engines_");
  WICK_CUDNN_FUNCTIONS(WICK_BIND_FUNCTION)
}
// clang-format on

std::string Api::version() const { return dotted_version(get_version()); }

const Api& api() {
  static const Api instance;
  return instance;
}

}  // namespace wick::cuda::cudnn
