#include "formats/npy.h"

#include <string>

#include "core/files.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "formats/npy_header.h"
#include "formats/zip.h"

namespace wick {
namespace {

constexpr std::string_view kNpySuffix = ".npy";

Shape column_major_strides(const Shape& shape) {
  Shape strides;
  for (std::int64_t stride = 1; const std::int64_t size : shape) {
    strides.push_back(stride);
    stride *= std::max<std::int64_t>(size, 1);
  }
  return strides;
}

Tensor read_array(const SharedBytes& file, MemoryAllowance& memory) {
  ByteReader in(file.view, "the array");
  const auto [type, shape, fortran_order] = npy::read_header(in);
  const std::string_view elements = in.take(shape.numel() * type.size());
  if (!in.rest().empty()) {
    fail("{} bytes follow the array; the file is damaged, or has several, which need np.savez",
         in.rest().size());
  }
  return as_strided(read_elements(file.share(elements), type, memory), shape,
                    fortran_order ? column_major_strides(shape) : contiguous_strides(shape));
}

std::string header_for(const Tensor& tensor) {
  if (!tensor.defined()) fail("there is no value to save");
  return npy::format_header(tensor.shape(), tensor.dtype());
}

Tensor dense_on_host(const Tensor& tensor) {
  return tensor.detach().contiguous().to(Device::cpu());
}

std::string_view bytes_of(const Tensor& dense) {
  return {data_as<const char>(dense), static_cast<std::size_t>(byte_size(dense))};
}

}  // namespace

Tensor parse_npy(const SharedBytes& file) {
  if (zip::is_archive(file.view)) fail("this is an archive, not an npy file; use load_npz");
  MemoryAllowance memory;
  return read_array(file, memory);
}

TensorMap parse_npz(const SharedBytes& file) {
  if (file.view.starts_with(npy::kMagic)) fail("this is one array, not an npz file; use load_npy");
  if (!zip::is_archive(file.view)) fail("not an npz file: it does not start as a zip archive does");
  MemoryAllowance memory;
  TensorMap tensors;
  for (const auto& entry : zip::read_directory(file, memory)) {
    std::string_view name = entry.first;
    if (name.ends_with(kNpySuffix)) name.remove_suffix(kNpySuffix.size());
    in_context(fmt::format("array {}", quote(name)), [&] {
      const SharedBytes content = zip::content_of(entry.second);
      zip::check_crc(entry.second, content.view);
      if (!tensors.emplace(name, read_array(content, memory)).second) {
        fail_damaged("it occurs twice");
      }
    });
  }
  return tensors;
}

Tensor load_npy(const std::filesystem::path& path, const LoadOptions& options) {
  return parse_file(path, backing_for(options), parse_npy);
}

TensorMap load_npz(const std::filesystem::path& path, const LoadOptions& options) {
  return parse_file(path, backing_for(options), parse_npz);
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const std::string header = in_context(to_string(path), [&] { return header_for(tensor); });
  const Tensor dense = dense_on_host(tensor);
  AtomicFile file(path);
  file.write(header);
  file.write(bytes_of(dense));
  file.commit();
}

void save_npz(const std::filesystem::path& path, const TensorMap& tensors,
              const NpzOptions& options) {
  const auto member_name = [](const std::string& name) { return name + std::string(kNpySuffix); };
  // A bad last tensor should not cost the time that writing the others takes.
  for (const auto& entry : tensors) {
    in_context(fmt::format("{}: tensor {}", path, quote(entry.first)), [&] {
      zip::check_name(member_name(entry.first));
      header_for(entry.second);
    });
  }
  zip::Writer archive(path, options.compress);
  for (const auto& [name, tensor] : tensors) {
    const Tensor dense = dense_on_host(tensor);
    archive.add(member_name(name), {header_for(dense), bytes_of(dense)});
  }
  archive.commit();
}

}  // namespace wick
