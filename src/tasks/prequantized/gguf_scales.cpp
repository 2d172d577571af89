#include "tasks/prequantized/gguf_scales.h"

#include <cstring>

#include "core/blocks.h"
#include "core/tensor_impl.h"
#include "runtime/devices.h"
#include "tasks/prequantized/companions.h"
#include "tasks/prequantized/layouts.h"

namespace wick::prequantized {
namespace {

/// Each block of `out` takes the scales and the codes of some of GGUF's, as they are.
template <typename Format>
void add_units(const Tensor& stored, const std::vector<float>& units, const Tensor& out) {
  using Stored = blocks::nvfp4;
  constexpr int kScaleBytes = Stored::kCodesAt, kCodeBytes = Stored::kBytes - kScaleBytes;
  constexpr int kParts = Format::kSize / Stored::kSize;
  const std::int64_t count = out.numel() / Format::kSize;
  const std::int64_t per_matrix = count / std::ssize(units);
  const auto* const from = data_as<const blocks::Byte>(stored);
  auto* const to = data_as<blocks::Byte>(out);
  in_parallel(count, Format::kSize, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t index = begin; index < end; ++index) {
      blocks::Byte* const block = to + index * Format::kBytes;
      std::memcpy(block + Format::kUnitAt, &units[index / per_matrix], sizeof(float));
      for (std::int64_t i = 0; i < kParts; ++i) {
        const blocks::Byte* const part = from + (index * kParts + i) * Stored::kBytes;
        std::memcpy(block + Format::kScalesAt + i * kScaleBytes, part, kScaleBytes);
        std::memcpy(block + Format::kCodesAt + i * kCodeBytes, part + kScaleBytes, kCodeBytes);
      }
    }
  });
}

StoredTensor take_with_scale(Companions& parts) {
  static constexpr DType kStored[] = {DType::nvfp4};
  const StoredTensor weight = parts.take_matrix("weight", kStored, 3);
  const Shape& shape = weight.shape();
  const StoredTensor scales =
      parts.take("scale", Companions::kFloats, {shape.rank() == 3 ? shape[0] : 1});
  const DType dtype = Coding::nvfp4().dtype_for(shape[shape.rank() - 1]).value();
  return StoredTensor::combined({weight, scales}, shape, dtype, [=](auto both) {
    const auto add =
        dtype == DType::nvfp4_256 ? add_units<blocks::nvfp4_256> : add_units<blocks::nvfp4_64>;
    Tensor out = Tensor::empty(shape, dtype);
    add(both[0].read().contiguous(), both[1].read().template to_vector<float>(), out);
    return out;
  });
}

}  // namespace

StoredTensors with_gguf_scales_joined(StoredTensors tensors) {
  std::erase_if(tensors, [](const auto& entry) { return entry.first.ends_with(".input_scale"); });
  std::vector<std::string> modules;
  for (const auto& [path, tensor] : tensors) {
    const std::optional<std::string> module = before(path, ".weight");
    if (module && tensor.dtype() == DType::nvfp4 && tensors.contains(*module + ".scale"))
      modules.push_back(*module);
  }
  for (const std::string& module : modules) {
    Companions parts(tensors, module + '.');
    tensors.emplace(module + ".weight", take_with_scale(parts));
  }
  return tensors;
}

}  // namespace wick::prequantized
