#include "tasks/quantize/quantize.h"

#include <algorithm>

#include "core/fail.h"
#include "core/files.h"
#include "core/tensor_impl.h"
#include "formats/gguf.h"
#include "io/output_guard.h"
#include "tasks/quantization.h"
#include "tasks/quantize/gguf_export.h"

namespace wick {
namespace {

namespace fs = std::filesystem;

/// Of the block layouts.
constexpr std::uint32_t kQuantizationVersion = 2;

fs::path folder_of(const fs::path& file) { return fs::absolute(file).parent_path(); }

/// What may be written. How many parts there will be is not known until the model is open.
std::vector<fs::path> outputs_at_stake(const fs::path& output, bool splits) {
  std::vector paths{output};
  if (!splits) return paths;
  if (is_stream(output)) fail("{}: parts cannot go to a device or a pipe; name a file", output);
  const std::string stem = gguf::PartName(output.filename().string()).stem;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_of(output), ignored)) {
    const gguf::PartName name(entry.path().filename().string());
    if (name.count > 1 && name.stem == stem) paths.push_back(entry.path());
  }
  return paths;
}

void check_room(const fs::path& output, std::int64_t bytes) {
  if (is_stream(output)) return;
  std::error_code error;
  const fs::space_info disk = fs::space(folder_of(link_target(output)), error);
  // Some file systems report no size at all.
  if (error || disk.capacity == 0 || disk.free >= static_cast<std::uintmax_t>(bytes)) return;
  fail("{}: the model takes {}, but the disk has {} left; free some, or choose another folder",
       output, format_bytes(bytes), format_bytes(static_cast<std::int64_t>(disk.available)));
}

QuantizationTraits traits_of(const gguf::ModelFile& model) {
  std::map<std::string, Shape, std::less<>> shapes;
  for (const auto& [name, tensor] : model.tensors) shapes.emplace(name, tensor.shape());
  return QuantizationTraits(shapes);
}

std::vector<gguf::Entry> choose_dtypes(const gguf::ModelFile& model,
                                       const QuantizationTraits& traits,
                                       const Quantization& quantization) {
  std::vector<gguf::Entry> entries;
  entries.reserve(model.tensors.size());
  for (const auto& [name, tensor] : model.tensors) {
    const Shape& shape = tensor.shape();
    const bool is_matrix = shape.rank() >= 2 && name.ends_with(".weight");
    const DType dtype =
        is_matrix ? quantization.dtype_of(name, shape[shape.rank() - 1], tensor.dtype(), traits)
                  : tensor.dtype();
    entries.push_back({name, dtype, shape});
  }
  return entries;
}

void warn_if_rounded_twice(const gguf::ModelFile& model, std::span<const gguf::Entry> entries) {
  const auto count = std::ranges::count_if(entries, [&](const gguf::Entry& entry) {
    const DType stored = model.tensors.at(entry.name).dtype();
    return is_quantized(stored) && is_quantized(entry.dtype) && stored != entry.dtype;
  });
  if (count == 0) return;
  warn(
      "{} tensors are quantized already, so their errors add up; 16-bit weights give a better "
      "model",
      count);
}

Tensor read_as(const gguf::ModelFile& model, const QuantizationTraits& traits,
               const gguf::Entry& entry, std::string_view name) {
  const StoredTensor& tensor = model.tensors.at(entry.name);
  try {
    return follows_last_norm(entry.name, traits)
               ? tensor.converted(entry.dtype, model.tensors.at(traits.last_norm)).read()
               : tensor.converted(entry.dtype).read();
  } catch (const Error& error) {
    fail("{}: tensor {}: {}", quote(name), quote(entry.name), error.what());
  }
}

}  // namespace

QuantizeResult quantize_model(std::string_view name, const fs::path& output,
                              const QuantizeOptions& options) {
  const Quantization& quantization = Quantization::named_in_gguf(options.type);
  const std::vector<fs::path> at_stake = outputs_at_stake(output, options.split_size > 0);
  for (const fs::path& path : at_stake) check_output(path, kGgufOutput);
  const ModelFiles files(name, options.hub, options.adapter);
  gguf::ModelFile model = gguf::export_model(files);
  for (const fs::path& path : at_stake) check_spares(path, files.base());
  model.metadata.set("general.file_type", *quantization.file_type);
  model.metadata.set("general.quantization_version", kQuantizationVersion);

  const QuantizationTraits traits = traits_of(model);
  const std::vector<gguf::Entry> entries = choose_dtypes(model, traits, quantization);
  QuantizeResult result;
  for (const gguf::Entry& entry : entries) {
    result.parameters += entry.shape.numel();
    result.bytes += byte_size(entry.shape, entry.dtype);
    ++result.tensors[entry.dtype];
  }
  check_room(output, result.bytes);
  warn_if_rounded_twice(model, entries);

  std::int64_t done = 0;
  const auto advance = [&](std::int64_t bytes) {
    done += bytes;
    if (options.on_progress) options.on_progress(done, result.bytes);
  };
  // What is written as it is stored gets read only after it has been handed over.
  const StoredTensor* written = nullptr;
  const auto produce = [&](const gguf::Entry& entry) {
    if (written != nullptr) written->release();
    written = &model.tensors.at(entry.name);
    Tensor tensor = read_as(model, traits, entry, name);
    advance(byte_size(entry.shape, entry.dtype));
    return tensor;
  };
  advance(0);
  result.files =
      gguf::save(output, std::move(model.metadata), entries, produce, options.split_size);
  return result;
}

}  // namespace wick
