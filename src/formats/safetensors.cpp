#include "wick/safetensors.h"

#include <algorithm>

#include "core/fail.h"
#include "core/files.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "formats/elements.h"
#include "formats/safetensors_file.h"
#include "formats/safetensors_header.h"
#include "formats/shard_index.h"

namespace wick {
namespace {

namespace fs = std::filesystem;
using safetensors::Entry;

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

safetensors::File parse_safetensors(const SharedBytes& file, const fs::path& path,
                                    ForeignDTypes foreign) {
  safetensors::Header header =
      safetensors::parse_header(std::as_bytes(std::span(file.view)), to_string(path), foreign);
  MemoryAllowance memory;
  TensorMap tensors;
  in_context(to_string(path), [&] {
    for (const Entry& entry : header.entries) {
      const auto bytes =
          file.view.substr(header.data_offset + entry.begin, entry.end - entry.begin);
      const Tensor elements = read_elements(file.share(bytes), {entry.dtype}, memory);
      tensors.emplace(entry.name,
                      as_strided(elements, entry.shape, contiguous_strides(entry.shape)));
    }
  });
  return {std::move(tensors), std::move(header.metadata), FileWatch(file.view.data())};
}

}  // namespace

safetensors::File safetensors::read(const fs::path& path, Backing backing, ForeignDTypes foreign) {
  return read_mapped(path, backing, [&](const SharedBytes& file) {
    return parse_safetensors(file, path, foreign);
  });
}

TensorMap safetensors::load(const fs::path& path, Backing backing, ForeignDTypes foreign) {
  return load_whole_or_shards(path, [=](const fs::path& file) {
    return safetensors::read(file, backing, foreign).tensors;
  });
}

TensorMap load_safetensors(const fs::path& path, const LoadOptions& options) {
  return safetensors::load(path, backing_for(options));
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
