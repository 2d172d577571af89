#include "formats/weight_files.h"

#include <string>

#include "wick/pytorch.h"

namespace wick {
namespace {

/// An index has that of its shards.
std::filesystem::path weight_extension(const std::filesystem::path& path) {
  const bool is_index = path.string().ends_with(".index.json");
  return (is_index ? path.stem().stem() : path).extension();
}

bool is_pytorch_file(const std::filesystem::path& path) {
  const std::filesystem::path extension = weight_extension(path);
  return extension == ".bin" || extension == ".pt" || extension == ".pth";
}

}  // namespace

bool is_weight_file(const std::filesystem::path& path) {
  return weight_extension(path) == ".safetensors" || is_pytorch_file(path);
}

TensorMap load_weight_file(const std::filesystem::path& path) {
  return is_pytorch_file(path) ? load_pytorch(path) : load_safetensors(path);
}

}  // namespace wick
