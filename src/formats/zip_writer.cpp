#include <limits>

#include "core/arithmetic.h"
#include "formats/deflate.h"
#include "formats/json.h"
#include "formats/zip.h"

// Every size and offset is written in its 64-bit form, so that small files take the same path as
// huge ones.
namespace wick::zip {
namespace {

using std::uint16_t, std::uint32_t, std::uint64_t;

constexpr uint16_t kZip64Version = 45;
/// The checksum and the sizes follow the data, and the name is UTF-8.
constexpr uint16_t kFlags = 1 << 3 | 1 << 11;
/// The earliest that there is, 1 January 1980, so that equal tensors give equal files.
constexpr uint32_t kTimestamp = (1 << 5 | 1) << 16;
/// The extra field that Android's zipalign pads with. It starts with the alignment.
constexpr uint16_t kPaddingField = 0xD935;

/// What the local header and the directory's entry have in common.
void append_description(std::string& bytes, bool deflated, uint32_t crc, std::string_view name,
                        std::size_t extra_bytes) {
  append_numbers(bytes, kZip64Version, kFlags, deflated ? kDeflated : kStored, kTimestamp, crc,
                 kSeeZip64, kSeeZip64, static_cast<uint16_t>(name.size()),
                 static_cast<uint16_t>(extra_bytes));
}

std::string zip64_field(std::initializer_list<uint64_t> values) {
  std::string field;
  append_numbers(field, kZip64Field, static_cast<uint16_t>(sizeof(uint64_t) * values.size()));
  for (const uint64_t value : values) append_numbers(field, value);
  return field;
}

std::string local_header(std::string_view name, bool deflated, uint64_t offset) {
  constexpr std::size_t kFixedBytes = 30;
  constexpr std::size_t kPaddingFieldBytes = 6;
  std::string extra = zip64_field({0, 0});
  const auto end = static_cast<std::int64_t>(offset + kFixedBytes + name.size() + extra.size() +
                                             kPaddingFieldBytes);
  const std::int64_t padding = round_up(end, Writer::kAlignment) - end;
  append_numbers(extra, kPaddingField, static_cast<uint16_t>(sizeof(uint16_t) + padding),
                 uint16_t{Writer::kAlignment});
  extra.append(padding, '\0');

  std::string header(kLocalSignature);
  append_description(header, deflated, 0, name, extra.size());
  return header.append(name).append(extra);
}

}  // namespace

void check_name(std::string_view name) {
  constexpr std::size_t kMaxBytes = std::numeric_limits<uint16_t>::max();
  if (name.size() > kMaxBytes) {
    fail("its name would take {} bytes, over the limit of {}", name.size(), kMaxBytes);
  }
  if (name.find('\0') != std::string_view::npos) fail("its name has a zero byte; rename it");
  try {
    Json(name).dump();
  } catch (const Json::type_error&) {
    fail("its name is not valid UTF-8; encode it as UTF-8");
  }
}

void Writer::add(std::string_view name, std::initializer_list<std::string_view> parts) {
  const uint64_t header_offset = offset_;
  write(local_header(name, deflate_, offset_));
  const uint64_t data_offset = offset_;
  uint64_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  if (deflate_) {
    deflate_parts(parts, [this](std::string_view piece) { write(piece); });
  } else {
    for (const std::string_view part : parts) write(part);
  }
  const uint64_t stored_size = offset_ - data_offset;
  const uint32_t crc = crc_of(parts);

  std::string descriptor(kDescriptorSignature);
  append_numbers(descriptor, crc, stored_size, size);
  write(descriptor);

  const std::string extra = zip64_field({size, stored_size, header_offset});
  append_numbers(directory_.append(kEntrySignature), kZip64Version);
  append_description(directory_, deflate_, crc, name, extra.size());
  append_numbers(directory_, /*comment, disk and attributes*/ uint16_t{0}, uint64_t{0}, kSeeZip64);
  directory_.append(name).append(extra);
  ++count_;
}

void Writer::commit() {
  constexpr uint64_t kEnd64Bytes = 44;
  constexpr uint32_t kDisk = 0;
  const uint64_t start = offset_;
  const uint64_t size = directory_.size();
  write(directory_);

  std::string end;
  // NumPy knows an empty archive by the plain end record at its start.
  if (count_ > 0) {
    append_numbers(end.append(kEnd64Signature), kEnd64Bytes, kZip64Version, kZip64Version, kDisk,
                   kDisk, count_, count_, size, start);
    append_numbers(end.append(kLocatorSignature), kDisk, offset_, /*disks*/ uint32_t{1});
  }
  const auto count = static_cast<uint16_t>(std::min<uint64_t>(count_, 0xFFFF));
  const auto narrowed = [](uint64_t value) {
    return static_cast<uint32_t>(std::min<uint64_t>(value, kSeeZip64));
  };
  append_numbers(end.append(kEndSignature), kDisk, count, count, narrowed(size), narrowed(start),
                 /*comment*/ uint16_t{0});
  write(end);
  file_.commit();
}

void Writer::write(std::string_view bytes) {
  file_.write(bytes);
  offset_ += bytes.size();
}

}  // namespace wick::zip
