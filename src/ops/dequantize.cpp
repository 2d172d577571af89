#include "ops/dequantize.h"

#include <functional>
#include <optional>
#include <vector>

#include "core/block_formats.h"
#include "core/tensor_impl.h"
#include "wick/ops.h"

namespace wick {
namespace {

using blocks::Unit;
using FieldOf = std::function<blocks::Field(int)>;

/// Reads the same part of all blocks at once. Each result is [blocks, items].
class BlockReader {
 public:
  explicit BlockReader(const Tensor& x)
      : bytes_(reinterpret(x, DType::u8).view({-1, size_of(x.dtype())})) {}

  /// i32.
  Tensor fields(int count, const FieldOf& field_of) const {
    Tensor low = bits(count, [&](int i) { return field_of(i).low; });
    // Wherever an item has high bits, the last one has, and its low ones are as many.
    const blocks::Field last = field_of(count - 1);
    if (last.high.width == 0) return low;
    return low + bits(count, [&](int i) { return field_of(i).high; }) * (1 << last.low.width);
  }

  /// f32.
  Tensor unit(Unit kind, int at) const {
    const auto stored = [&](DType dtype) {
      return reinterpret(bytes_.narrow(1, at, size_of(dtype)).clone(), dtype);
    };
    switch (kind) {
      case Unit::none: return ones({bytes_.size(0), 1}, DType::f32, bytes_.device());
      case Unit::f16: return stored(DType::f16).to(DType::f32);
      case Unit::f32: return stored(DType::f32);
      case Unit::with_zero_point: return reinterpret(stored(DType::i32) & -256, DType::f32);
      case Unit::exponent: {
        const Tensor e = stored(DType::u8).to(DType::i32);
        const Tensor subnormal = (e + 1) * static_cast<int>(blocks::power_of_two(0));
        return reinterpret(where(lt(e, 2), subnormal, (e - 1) * (1 << 23)), DType::f32);
      }
      default: {
        const Tensor halves = fields(2, [at](int i) {
          return blocks::Field{{at + 4 * i + 1, 4, 4}, {at + 4 * i + 3, 4, 4}};
        });
        return reinterpret(halves.to(DType::u8), DType::f16).to(DType::f32);
      }
    }
  }

 private:
  /// Items that lie alike in neighbouring bytes are read together.
  Tensor bits(int count, const std::function<blocks::Bits(int)>& bits_of) const {
    Tensors runs;
    for (int first = 0, end = 0; first < count; first = end) {
      const blocks::Bits own = bits_of(first);
      const auto goes_on = [&](blocks::Bits next) {
        return next.byte == own.byte + end - first && next.shift == own.shift &&
               next.width == own.width;
      };
      while (end < count && goes_on(bits_of(end))) ++end;
      const auto from = [&](int byte) {
        return bytes_.narrow(1, byte, end - first).to(DType::i32);
      };
      const Tensor run =
          own.shift + own.width > 8 ? from(own.byte) + from(own.byte + 1) * 256 : from(own.byte);
      runs.push_back(floor_divide(run, 1 << own.shift) & ((1 << own.width) - 1));
    }
    return cat(runs, 1);
  }

  Tensor bytes_;
};

/// As `blocks::e4m3_steps`, but for NaN.
Tensor steps_of_e4m3(const Tensor& codes) {
  return reinterpret(codes.to(DType::u8), DType::f8_e4m3).to(DType::f32) * 512;
}

/// A format's description as values, so that the ops that read it are compiled once.
struct BlockDescription {
  template <typename Format>
  explicit BlockDescription(Format /*format*/)
      : size(Format::kSize),
        groups(Format::kSize / Format::kGroup),
        zero(Format::kZero),
        code_flip(Format::kCodeFlip),
        is_fp8(Format::kIsFp8),
        scale_kind(Format::kScale),
        scale_zero(Format::kScaleZero),
        scale_flip(Format::kScaleFlip),
        unit(Format::kUnit),
        unit_at(Format::kUnitAt),
        minimum_unit_at(Format::kMinimumUnitAt),
        unit_factor(Format::kUnitFactor),
        minimum_sign(Format::kAddsMinimum ? -1 : 1) {
    if constexpr (Format::kHasTable) table = Format::table();
    if constexpr (Format::kHasScales) scale = Format::scale;
    if constexpr (Format::kHasScales && blocks::kHasMinimums<Format>) minimum = Format::minimum;
    if constexpr (Format::kHasGrid) {
      code = Format::entry;
      grid = Format::grid();
      entry_length = 8 / Format::kPieceEntries;
      signs = Format::signs;
      all_signs = [](int stored) { return Format::all_signs(stored); };
    } else {
      code = Format::code;
    }
  }

  /// Only these come with tables from the host.
  Tensor read_grid_codes(const BlockReader& read) const {
    const Tensor indices = read.fields(size / entry_length, code);
    const auto spelt_out = [&](std::size_t count, int length, int width, const auto& entry) {
      std::vector<std::int32_t> parts(count * length);
      for (int i = 0; i < std::ssize(parts); ++i)
        parts[i] = entry(i / length) >> i % length * width & ((1 << width) - 1);
      return Tensor::from(parts, {std::ssize(parts) / length, length}, indices.device());
    };
    const Tensor entries =
        spelt_out(grid.size(), entry_length, 16 / entry_length, [&](int i) { return grid[i]; });
    const Tensor stored = read.fields(size / 8, [&](int i) { return blocks::Field{signs(i)}; });
    return index_select(entries, 0, indices.flatten()).view({-1, size}) +
           index_select(spelt_out(256, 8, 1, all_signs), 0, stored.flatten()).view({-1, size}) * 8;
  }

  Tensor read_levels(const BlockReader& read) const {
    const Tensor codes = grid.empty() ? read.fields(size, code) : read_grid_codes(read);
    if (is_fp8) return steps_of_e4m3(codes);
    if (unit == Unit::with_zero_point)
      return codes - read.fields(1, [&](int) { return blocks::Field{{unit_at, 0, 8}}; });
    if (!table) return (codes ^ code_flip) - zero;
    Tensors levels;
    for (int i = 0; i < 16; ++i)
      levels.push_back(full({1}, (*table)[i], DType::f32, codes.device()));
    return index_select(cat(levels), 0, codes.flatten());
  }

  Tensor read_scales(const BlockReader& read) const {
    const Tensor fields = read.fields(groups, scale) ^ scale_flip;
    if (scale_kind == blocks::Scale::e4m3) return steps_of_e4m3(remainder(fields, 127));
    return scale_kind == blocks::Scale::odd ? fields * 2 + 1 : fields - scale_zero;
  }

  /// f32 [blocks, groups, weights in a group].
  Tensor read_weights(const BlockReader& read) const {
    Tensor scales = read.unit(unit, unit_at) * unit_factor;
    if (scale != nullptr) scales = scales * read_scales(read);
    Tensor weights = read_levels(read).view({-1, groups, size / groups}) * scales.unsqueeze(2);
    if (minimum_unit_at < 0) return weights;
    Tensor minimums = read.unit(unit, minimum_unit_at) * minimum_sign;
    if (minimum != nullptr) minimums = minimums * read.fields(groups, minimum);
    return weights - minimums.unsqueeze(2);
  }

  int size, groups, zero, code_flip;
  bool is_fp8;
  blocks::Scale scale_kind;
  int scale_zero, scale_flip;
  Unit unit;
  int unit_at, minimum_unit_at;
  float unit_factor, minimum_sign;
  std::optional<blocks::Table> table;
  /// With a grid, `code` gives its entries.
  blocks::Field (*code)(int) = nullptr;
  blocks::Field (*scale)(int) = nullptr;
  blocks::Field (*minimum)(int) = nullptr;
  std::span<const unsigned short> grid;
  int entry_length = 0;
  blocks::Bits (*signs)(int) = nullptr;
  int (*all_signs)(int) = nullptr;
};

}  // namespace

Tensor composed::dequantize(const Tensor& x) {
  const auto format = with_block_format(x.dtype(), [](auto own) { return BlockDescription(own); });
  return format.read_weights(BlockReader(x)).view(x.shape());
}

}  // namespace wick
