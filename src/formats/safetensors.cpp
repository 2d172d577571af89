#include "wick/safetensors.h"

#include <algorithm>

#include "core/fail.h"
#include "core/files.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "formats/safetensors_file.h"
#include "formats/safetensors_header.h"
#include "formats/shard_index.h"

namespace wick {
namespace {

namespace fs = std::filesystem;
using safetensors::Entry;

/// Kernels count on a bool being 0 or 1, which a file cannot promise.
Tensor copy_booleans(std::span<const std::byte> bytes, const Shape& shape) {
  Tensor tensor = Tensor::empty(shape, DType::boolean);
  std::ranges::transform(bytes, data_as<bool>(tensor),
                         [](std::byte b) { return b != std::byte{}; });
  return tensor;
}

Tensor make_tensor(const Entry& entry, std::span<std::byte> bytes,
                   const std::shared_ptr<MappedFile>& owner) {
  if (entry.dtype == DType::boolean) return copy_booleans(bytes, entry.shape);
  const bool aligned = reinterpret_cast<std::uintptr_t>(bytes.data()) % size_of(entry.dtype) == 0;
  if (!aligned) return Tensor::from_bytes(bytes, entry.shape, entry.dtype);
  return wrap_memory({owner, bytes.data()}, entry.shape, contiguous_strides(entry.shape),
                     entry.dtype, Device::cpu());
}

TensorMap load_shard(const fs::path& index, const std::string& file) {
  // Not beside the index's target: in a hub snapshot, every file is a link into one pool of blobs.
  const fs::path path = index.parent_path() / file;
  if (std::error_code error; !fs::exists(path, error) && !error) {
    fail("{}: the shard {} is missing; download it into the same folder", index, quote(file));
  }
  return safetensors::read(path).tensors;
}

TensorMap load_shards(const fs::path& index) {
  const std::map<std::string, std::string> listed = read_shard_index(index);
  std::map<std::string, TensorMap> shards;
  TensorMap tensors;
  for (const auto& [name, file] : listed) {
    if (!shards.contains(file)) shards.emplace(file, load_shard(index, file));
    if (!tensors.insert(shards.at(file).extract(name)).inserted) {
      fail(
          "{}: lists tensor {} in {}, which lacks it; download the index and its shards again, "
          "from one revision",
          index, quote(name), quote(file));
    }
  }
  // Tensors that the index leaves out count too, as they do in transformers.
  for (const auto& [file, unlisted] : shards) {
    for (const auto& [name, tensor] : unlisted) {
      if (!listed.contains(name) && !tensors.emplace(name, tensor).second) {
        fail("{}: tensor {} is in several shards; add it to the index to choose one", index,
             quote(name));
      }
    }
  }
  return tensors;
}

/// The widest dtypes come first, which aligns every tensor without padding.
std::vector<Entry> lay_out(const TensorMap& tensors, const fs::path& path) {
  std::vector<Entry> entries;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) fail("{}: tensor {} has no value to save", path, quote(name));
    entries.push_back({name, tensor.dtype(), tensor.shape()});
  }
  std::ranges::sort(entries, {}, [](const Entry& e) {
    return std::pair(-size_of(e.dtype), std::string_view(e.name));
  });
  std::int64_t offset = 0;
  for (Entry& entry : entries) {
    entry.begin = offset;
    entry.end = offset += entry.shape.numel() * size_of(entry.dtype);
  }
  return entries;
}

}  // namespace

safetensors::File safetensors::read(const fs::path& path) {
  const auto file = std::make_shared<MappedFile>(path);
  Header header = parse_header(file->bytes(), to_string(path));
  const std::span<std::byte> data = file->bytes().subspan(header.data_offset);
  TensorMap tensors;
  for (const Entry& entry : header.entries) {
    const std::span<std::byte> bytes = data.subspan(entry.begin, entry.end - entry.begin);
    tensors.emplace(entry.name, make_tensor(entry, bytes, file));
  }
  return {std::move(tensors), std::move(header.metadata)};
}

TensorMap load_safetensors(const fs::path& path) {
  return path.extension() == ".json" ? load_shards(path) : safetensors::read(path).tensors;
}

void save_safetensors(const fs::path& path, const TensorMap& tensors,
                      const std::map<std::string, std::string>& metadata) {
  const std::vector<Entry> entries = lay_out(tensors, path);
  AtomicFile file(path);
  file.write(safetensors::format_header(entries, metadata, to_string(path)));
  for (const Entry& entry : entries) {
    const Tensor dense = tensors.at(entry.name).contiguous().to(Device::cpu());
    file.write(std::span(data_as<const std::byte>(dense), byte_size(dense)));
  }
  file.commit();
}

}  // namespace wick
