#include "tasks/prequantized/coded_rows.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/block_formats.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "runtime/devices.h"
#include "tasks/prequantized/packed_codes.h"
#include "wick/ops.h"

namespace wick::prequantized {
namespace {

using blocks::Byte;

constexpr int kExponentBias = 127;
constexpr int kExponentNan = 255, kE4m3Nan = 127;

float e4m3_value(int code) { return static_cast<float>(blocks::e4m3_steps(code)) * 0x1p-9F; }

float level_of(Coding::Code kind, int code) {
  if (kind == Coding::Code::e4m3) return e4m3_value(code);
  if (kind == Coding::Code::integer) return static_cast<float>(code);
  const int doubled = blocks::Fp4::table()[code];
  return static_cast<float>(doubled) / 2;
}

Tensor finite_floats(const StoredTensor& stored) {
  Tensor floats = stored.read().to(DType::f32).contiguous();
  if (!std::isfinite(amax(abs(floats)).item()))
    fail("a scale or a bias is not finite; download or quantize the model again");
  return floats;
}

Tensor valid_scale_bytes(const StoredTensor& stored, const Coding& coding) {
  Tensor bytes = reinterpret(stored.read(), DType::u8).contiguous();
  if (amax(bytes).item<int>() >= (coding == Coding::nvfp4() ? kE4m3Nan : kExponentNan))
    fail("a scale is negative or not a number; download or quantize the model again");
  return bytes;
}

/// The formats that `Coding::dtype_for` gives.
template <typename Format>
constexpr bool kHoldsCheckpoints =
    blocks::bytes_of(Format::kUnit) == sizeof(float) || Format::kUnit == blocks::Unit::exponent;

/// How far apart the two codes of a byte are.
template <typename Format>
constexpr int nibble_distance() {
  int distance = 1;
  while (Format::code(distance).low.byte != Format::code(0).low.byte) ++distance;
  return distance;
}

/// As Format::code(i).write does for each, but whole bytes at a time.
template <typename Format>
void write_codes(const Byte* codes, Byte* block) {
  Byte* const first_byte = block + Format::code(0).low.byte;
  if constexpr (Format::kBits == 8) {
    std::memcpy(first_byte, codes, Format::kSize);
  } else {
    constexpr int kRun = nibble_distance<Format>();
    for (int first = 0; first < Format::kSize; first += 2 * kRun) {
      std::array<Byte, kRun> run;
      for (int i = 0; i < kRun; ++i) run[i] = codes[first + i] | codes[first + kRun + i] << 4;
      std::memcpy(first_byte + first / 2, run.data(), kRun);
    }
  }
}

template <typename Value>
void put(Byte* place, Value value) {
  std::memcpy(place, &value, sizeof(value));
}

}  // namespace

CodedRows::CodedRows(const CodedMatrix& matrix)
    : matrix_(matrix),
      coding_(matrix.coding),
      rows_(matrix.shape[matrix.shape.rank() - 2]),
      columns_(matrix.shape[matrix.shape.rank() - 1]),
      codes_(matrix.codes.read().contiguous()) {
  if (is_floating_point(matrix.scales.dtype())) {
    scales_ = finite_floats(matrix.scales);
    float_scales_ = data_as<const float>(scales_);
  } else {
    scales_ = valid_scale_bytes(matrix.scales, coding_);
    byte_scales_ = data_as<const Byte>(scales_);
  }
  if (matrix.offsets) offsets_ = finite_floats(*matrix.offsets);
  tile_offsets_ = data_as<const float>(offsets_);
  if (matrix.global_scales)
    global_scales_ = finite_floats(*matrix.global_scales).to_vector<float>();
}

std::int64_t CodedRows::tile_at(const Row& row, std::int64_t column) const {
  return row.first_tile +
         (coding_.tile_columns == Coding::kWhole ? 0 : column / coding_.tile_columns);
}

float CodedRows::scale(std::int64_t tile) const {
  if (float_scales_ != nullptr) return float_scales_[tile];
  const int byte = byte_scales_[tile];
  return coding_ == Coding::nvfp4() ? e4m3_value(byte) : std::ldexp(1.0F, byte - kExponentBias);
}

int CodedRows::zero_point(std::int64_t tile) const {
  return tile_offsets_ != nullptr ? static_cast<int>(tile_offsets_[tile]) : 1 << (coding_.bits - 1);
}

float CodedRows::minimum(std::int64_t tile) const {
  if (coding_.code != Coding::Code::integer) return 0;
  if (coding_.offset == Coding::Offset::bias) return -tile_offsets_[tile];
  return scale(tile) * static_cast<float>(zero_point(tile));
}

template <typename Visit>
void CodedRows::for_each_row(const Visit& visit) const {
  const std::int64_t count = matrix_.shape.numel() / columns_;
  const std::int64_t row_bytes = byte_size(codes_) / count;
  const Shape tiles = coding_.tiles_of({rows_, columns_});
  const std::int64_t tile_rows = coding_.tile_rows == Coding::kWhole ? rows_ : coding_.tile_rows;
  const std::vector<std::int32_t>& order = matrix_.column_order;
  const Byte* const packed = data_as<const Byte>(codes_);
  in_parallel(count, columns_, [&](std::int64_t begin, std::int64_t end) {
    std::vector<Byte> codes(columns_);
    std::vector<Byte> sorted(order.size());
    for (std::int64_t index = begin; index < end; ++index) {
      unpack(packed + index * row_bytes, coding_.bits, codes);
      std::ranges::transform(order, sorted.begin(),
                             [stored = codes.data()](std::int32_t at) { return stored[at]; });
      const std::int64_t matrix = index / rows_;
      visit(Row{index, order.empty() ? codes : sorted,
                (matrix * tiles[0] + index % rows_ / tile_rows) * tiles[1],
                global_scales_.empty() ? 1 : global_scales_[matrix]});
    }
  });
}

template <typename Format>
void CodedRows::write_row(const Row& row, Byte* block) const {
  for (std::int64_t column = 0; column < columns_; column += Format::kSize) {
    const std::int64_t tile = tile_at(row, column);
    if constexpr (Format::kUnit == blocks::Unit::exponent) {
      block[Format::kUnitAt] = byte_scales_[tile];
    } else if constexpr (Format::kHasScales) {
      put(block + Format::kUnitAt, row.global_scale);
      std::memcpy(block + Format::kScalesAt, byte_scales_ + tile, Format::kSize / Format::kGroup);
    } else if constexpr (Format::kUnit == blocks::Unit::with_zero_point) {
      put(block + Format::kUnitAt, std::bit_cast<std::uint32_t>(scale(tile)) | zero_point(tile));
    } else {
      put(block + Format::kUnitAt, scale(tile));
      if constexpr (Format::kMinimumUnitAt >= 0) put(block + Format::kMinimumUnitAt, minimum(tile));
    }
    write_codes<Format>(&row.codes[column], block);
    block += Format::kBytes;
  }
}

void CodedRows::write_blocks(const Tensor& out) const {
  const std::int64_t row_bytes = byte_size({columns_}, out.dtype());
  Byte* const bytes = data_as<Byte>(out);
  with_block_format(out.dtype(), [&]<typename Format>(Format) {
    if constexpr (kHoldsCheckpoints<Format>)
      for_each_row([&](const Row& row) { write_row<Format>(row, bytes + row.index * row_bytes); });
  });
}

void CodedRows::write_floats(const Tensor& out) const {
  std::vector<float> levels(1 << coding_.bits);
  for (int code = 0; float& level : levels) level = level_of(coding_.code, code++);
  const std::int64_t width =
      coding_.tile_columns == Coding::kWhole ? columns_ : coding_.tile_columns;
  auto* const floats = data_as<float>(out);
  for_each_row([&](const Row& row) {
    for (std::int64_t first = 0; first < columns_; first += width) {
      const std::int64_t tile = tile_at(row, first);
      const float step = scale(tile) * row.global_scale;
      const float less = minimum(tile);
      for (std::int64_t i = first; i < std::min(first + width, columns_); ++i)
        floats[row.index * columns_ + i] = step * levels[row.codes[i]] - less;
    }
  });
}

}  // namespace wick::prequantized
