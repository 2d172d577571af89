#include "ops/dequantize.h"

#include "core/block_formats.h"
#include "core/tensor_impl.h"
#include "wick/ops.h"

// `bytes` is u8 [blocks, bytes in a block] throughout.
namespace wick {
namespace {

/// u8 [blocks, count]: item i of each block is the bits that `bits_of(i)` names. Items that lie
/// alike in neighbouring bytes are read together.
Tensor read_bits(const Tensor& bytes, int count, const auto& bits_of) {
  Tensors runs;
  for (int first = 0, end = 0; first < count; first = end) {
    const blocks::Bits bits = bits_of(first);
    const auto goes_on = [&](blocks::Bits next) {
      return next.byte == bits.byte + end - first && next.shift == bits.shift &&
             next.width == bits.width;
    };
    while (end < count && goes_on(bits_of(end))) ++end;
    const Tensor run = bytes.narrow(1, bits.byte, end - first);
    runs.push_back(floor_divide(run, 1 << bits.shift) & ((1 << bits.width) - 1));
  }
  return cat(runs, 1);
}

Tensor read_fields(const Tensor& bytes, int count, blocks::Field (*field_of)(int)) {
  Tensor low = read_bits(bytes, count, [&](int i) { return field_of(i).low; });
  // Wherever an item has high bits, the last one has, and its low ones are as many.
  const blocks::Field last = field_of(count - 1);
  if (last.high.width == 0) return low;
  return low |
         read_bits(bytes, count, [&](int i) { return field_of(i).high; }) * (1 << last.low.width);
}

/// f32 [blocks, 1].
Tensor read_f16(const Tensor& bytes, int at) {
  return reinterpret(bytes.narrow(1, at, 2).clone(), DType::f16).to(DType::f32);
}

template <typename Format>
Tensor read_units(const Tensor& bytes) {
  if constexpr (Format::kUnitIsExponent) {
    const Tensor exponent = bytes.narrow(1, Format::kUnitAt, 1).to(DType::i32);
    const Tensor subnormal = (exponent + 1) * static_cast<int>(blocks::power_of_two(0));
    return reinterpret(where(lt(exponent, 2), subnormal, (exponent - 1) * (1 << 23)), DType::f32);
  } else {
    return read_f16(bytes, Format::kUnitAt);
  }
}

template <typename Format>
Tensor read_levels(const Tensor& bytes) {
  const Tensor codes = read_fields(bytes, Format::kSize, Format::code) ^ Format::kCodeFlip;
  if constexpr (Format::kHasTable) {
    Tensors levels;
    for (int code = 0; code < 1 << Format::kBits; ++code) {
      levels.push_back(full({1}, blocks::level<Format>(code), DType::f32, bytes.device()));
    }
    return index_select(cat(levels), 0, codes.flatten().to(DType::i32));
  } else {
    return codes.to(DType::f32) - Format::kZero;
  }
}

/// f32 [blocks, groups, weights in a group].
template <typename Format>
Tensor read_weights(const Tensor& bytes) {
  constexpr int kGroups = Format::kSize / Format::kGroup;
  Tensor scales = read_units<Format>(bytes);
  if constexpr (Format::kHasScales) {
    const Tensor fields = read_fields(bytes, kGroups, Format::scale) ^ Format::kScaleFlip;
    scales = scales * (fields.to(DType::f32) - Format::kScaleZero);
  }
  Tensor weights = read_levels<Format>(bytes).view({bytes.size(0), kGroups, Format::kGroup});
  weights.mul_(scales.unsqueeze(2));
  if constexpr (blocks::kHasMinimums<Format>) {
    Tensor minimums = read_f16(bytes, Format::kMinimumUnitAt) * (Format::kAddsMinimum ? -1 : 1);
    if constexpr (Format::kHasScales) {
      minimums = minimums * read_fields(bytes, kGroups, Format::minimum);
    }
    weights.sub_(minimums.unsqueeze(2));
  }
  return weights;
}

}  // namespace

Tensor composed::dequantize(const Tensor& x) {
  const Tensor bytes = reinterpret(x, DType::u8).view({-1, size_of(x.dtype())});
  return with_block_format(x.dtype(), [&]<typename Format>(Format) {
    return read_weights<Format>(bytes).view(x.shape());
  });
}

}  // namespace wick
