#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf_metadata.h"
#include "wick/dtype.h"
#include "wick/error.h"
#include "wick/shape.h"

// A GGUF file is a magic number, a version, two counts, the metadata, a list of the tensors, and
// then their bytes, each at a multiple of the alignment. Everything is little-endian.
namespace wick::gguf {

inline constexpr std::string_view kMagic = "GGUF";
inline constexpr std::int64_t kMaxKeys = 65'536;
inline constexpr std::int64_t kMaxTensors = 1 << 20;
/// All that comes before the tensors' bytes.
inline constexpr std::int64_t kMaxHeaderBytes = std::int64_t{256} << 20;
inline constexpr std::int64_t kMaxAlignment = 1 << 24;
inline constexpr int kMaxArrayDepth = 8;
inline constexpr int kMaxTensorRank = 4;

struct Entry {
  std::string name;
  DType dtype = DType::f32;
  /// In wick's order, which is the reverse of the file's: a matrix is [rows, columns].
  Shape shape;
  /// Where in the file the bytes start. Writing ignores it.
  std::int64_t offset = 0;
};

struct Header {
  Metadata metadata;
  /// In the order of their bytes.
  std::vector<Entry> entries;
};

/// The bytes end inside the header, so more of the file may help.
class ShortHeader : public Error {
 public:
  using Error::Error;
};

enum class Extent : std::uint8_t { whole_file, start };

/// Of a whole file, this checks that every entry's bytes lie inside it. `source` names it in
/// errors.
Header parse_header(std::span<const std::byte> file, std::string_view source,
                    Extent extent = Extent::whole_file);

/// Stops before the list of tensors, whatever their types are.
Metadata parse_metadata(std::span<const std::byte> file, std::string_view source);

/// What "general.alignment" says, or else 32.
std::int64_t alignment_of(const Metadata& metadata);

/// All that comes before the first tensor, for tensors that follow in this order, each padded.
std::string format_header(const Metadata& metadata, std::span<const Entry> entries,
                          std::string_view source);

}  // namespace wick::gguf
