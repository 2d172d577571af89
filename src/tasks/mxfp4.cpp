#include "tasks/mxfp4.h"

#include <cstdint>

#include "core/fail.h"
#include "core/tensor_impl.h"

namespace wick {
namespace {

/// Each holds two codes.
constexpr std::int64_t kCodeBytes = 16;

/// A checkpoint's byte holds neighbouring codes, and a block's holds codes i and i + 16.
Tensor join_blocks(const Tensor& codes, const Tensor& scales, const Shape& shape) {
  constexpr std::int64_t kHalf = kCodeBytes / 2;
  Tensor joined = Tensor::empty(shape, DType::mxfp4);
  const auto* from = data_as<const std::uint8_t>(codes);
  auto* to = data_as<std::uint8_t>(joined);
  for (const std::uint8_t scale : std::span(data_as<const std::uint8_t>(scales), scales.numel())) {
    *to++ = scale;
    for (std::int64_t i = 0; i < kHalf; ++i) {
      const std::uint8_t early = from[i];
      const std::uint8_t late = from[kHalf + i];
      *to++ = (early & 0x0F) | late << 4;
      *to++ = early >> 4 | (late & 0xF0);
    }
    from += kCodeBytes;
  }
  return joined;
}

}  // namespace

StoredTensors with_mxfp4_joined(StoredTensors tensors, std::string_view source) {
  constexpr std::string_view kEnding = "_blocks";
  std::vector<std::string> names;
  for (const auto& [path, tensor] : tensors) {
    if (path.ends_with(kEnding)) names.push_back(path.substr(0, path.size() - kEnding.size()));
  }
  for (const std::string& name : names) {
    const StoredTensor codes = tensors.extract(name + "_blocks").mapped();
    const auto scales = tensors.extract(name + "_scales");
    const Shape& stored = codes.shape();
    if (!scales || codes.dtype() != DType::u8 || scales.mapped().dtype() != DType::u8 ||
        stored.rank() != 4 || stored[3] != kCodeBytes ||
        scales.mapped().shape() != Shape{stored[0], stored[1], stored[2]}) {
      fail(
          "{}: tensor {} must have u8 blocks of [experts, out, in / 32, 16], and a u8 scale for "
          "each; download the model again",
          source, quote(name));
    }
    const Shape shape{stored[0], stored[1], stored[2] * 2 * kCodeBytes};
    const auto join = [shape](std::span<const StoredTensor> parts) {
      return join_blocks(parts[0].read().contiguous(), parts[1].read().contiguous(), shape);
    };
    tensors.emplace(name,
                    StoredTensor::combined({codes, scales.mapped()}, shape, DType::mxfp4, join));
  }
  return tensors;
}

}  // namespace wick
