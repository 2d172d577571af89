#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/elements.h"
#include "wick/dtype.h"
#include "wick/shape.h"

// A safetensors file is a 64-bit length, that many bytes of JSON, and then the tensors' bytes, with
// no gap or overlap. Everything is little-endian.
namespace wick::safetensors {

inline constexpr std::int64_t kMaxHeaderBytes = 100'000'000;

struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  /// Byte offsets into the data that follows the header.
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

struct Header {
  /// In the order of their bytes.
  std::vector<Entry> entries;
  /// Where in the file the data starts.
  std::int64_t data_offset = 0;
  /// Without the values that are not text, as they should be.
  std::map<std::string, std::string> metadata;
};

/// Checks a whole file, so that every entry's bytes lie inside it. `source` names it in errors.
Header parse_header(std::span<const std::byte> file, std::string_view source,
                    ForeignDTypes foreign = ForeignDTypes::refused);

/// All that comes before the data, padded so that the data is aligned for every dtype.
std::string format_header(std::span<const Entry> entries,
                          const std::map<std::string, std::string>& metadata,
                          std::string_view source);

}  // namespace wick::safetensors
