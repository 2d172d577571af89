#include <array>

#include "core/fail.h"
#include "core/files.h"
#include "formats/deflate.h"
#include "ops/arguments.h"
#include "wick/image_generator.h"
#include "wick/ops.h"

namespace wick {
namespace {

std::string big_endian(std::uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}

void write_chunk(AtomicFile& file, std::string_view type, std::string_view content) {
  file.write(big_endian(static_cast<std::uint32_t>(content.size())).append(type));
  file.write(content);
  file.write(big_endian(zip::crc_of(std::array{type, content})));
}

/// Each row starts with its filter. This one stores a byte less the mean of those left and above.
std::string filtered_rows(const Tensor& pixels) {
  constexpr int kAverageFilter = 3;
  const Tensor wide = pixels.to(DType::i32);
  const Tensor around = pad(wide, {0, 0, 1, -1}) + pad(wide, {0, 0, 0, 0, 1, -1});
  const Tensor rows = ((wide - floor_divide(around, 2)) & 255).flatten(1);
  const Tensor bytes =
      pad(rows, {1, 0}, PadMode::constant, kAverageFilter).to(DType::u8).contiguous();
  return {static_cast<const char*>(bytes.data()), static_cast<std::size_t>(bytes.numel())};
}

}  // namespace

void save_png(const std::filesystem::path& path, const Tensor& image) {
  constexpr std::int64_t kMaxBytes = 1 << 30;
  const Argument argument("save_png", "image", image);
  argument.shape({kAnySize, kAnySize, 3}, "[height, width, 3]");
  if (image.dtype() != DType::u8) argument.real();
  if (image.numel() == 0 || image.numel() > kMaxBytes) {
    argument.reject("have from 1 to 2^30 elements", fmt::format("is {}", image.shape()));
  }
  Tensor pixels = image.detach().to(Device::cpu());
  if (pixels.dtype() != DType::u8) {
    pixels = round(clamp(where(isnan(pixels), 0, pixels).to(DType::f32), 0, 1) * 255);
  }

  using namespace std::string_view_literals;
  AtomicFile file(path);
  file.write("\x89PNG\r\n\x1A\n"sv);
  constexpr std::string_view kEightBitRgb = "\x08\x02\0\0\0"sv;
  write_chunk(file, "IHDR", big_endian(image.size(1)) + big_endian(image.size(0)) += kEightBitRgb);
  write_chunk(file, "IDAT", zip::compress(filtered_rows(pixels)));
  write_chunk(file, "IEND", "");
  file.commit();
}

}  // namespace wick
