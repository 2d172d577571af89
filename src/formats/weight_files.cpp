#include "formats/weight_files.h"

#include <string>

#include "formats/pytorch.h"
#include "formats/safetensors_file.h"

namespace wick {
namespace {

/// An index has that of its shards. Its name may hold a variant, as in X.bin.index.fp16.json.
std::filesystem::path weight_extension(const std::filesystem::path& path) {
  const std::string name = path.filename().string();
  const std::size_t index = name.ends_with(".json") ? name.rfind(".index.") : name.npos;
  const std::filesystem::path shards = name.substr(0, index);
  const bool has_variant = index != name.npos && shards.extension() == ".fp16";
  return (has_variant ? shards.stem() : shards).extension();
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
  if (is_pytorch_file(path))
    return read_pytorch(path, Backing::watched_file, ForeignDTypes::as_bytes);
  // A model may have no need of the tensors that wick cannot read.
  return safetensors::load(path, Backing::watched_file, ForeignDTypes::as_bytes);
}

}  // namespace wick
