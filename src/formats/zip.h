#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

#include "core/files.h"
#include "formats/bytes.h"

// Zip archives, as far as npz and PyTorch use them: members are stored or deflated, with or without
// the 64-bit extension. Each has a local header before its data, and an entry in the directory
// at the end. Names are only ever keys, never paths.
namespace wick::zip {

inline constexpr std::string_view kLocalSignature = "PK\3\4";
inline constexpr std::string_view kEntrySignature = "PK\1\2";
inline constexpr std::string_view kEndSignature = "PK\5\6";
inline constexpr std::string_view kEnd64Signature = "PK\6\6";
inline constexpr std::string_view kLocatorSignature = "PK\6\7";
inline constexpr std::string_view kDescriptorSignature = "PK\7\10";

inline constexpr std::uint16_t kStored = 0;
inline constexpr std::uint16_t kDeflated = 8;

/// A size or an offset with this value is found in the extra field `kZip64Field`.
inline constexpr std::uint32_t kSeeZip64 = 0xFFFFFFFF;
inline constexpr std::uint16_t kZip64Field = 1;

struct Member {
  /// As it lies in the archive.
  SharedBytes data;
  bool deflated = false;
  /// Of the content.
  std::uint64_t size = 0;
  std::uint32_t crc = 0;
};

using Members = std::map<std::string_view, Member>;

bool is_archive(std::string_view file);

/// The files of an archive. They do not overlap, and all that they inflate to is taken from
/// `memory` before any is inflated.
Members read_directory(const SharedBytes& file, MemoryAllowance& memory);

/// A stored member is neither copied nor read.
SharedBytes content_of(const Member& member);
void check_crc(const Member& member, std::string_view content);

/// Writes an archive from front to back. Without a commit, nothing is left behind.
class Writer {
 public:
  /// Where stored members start.
  static constexpr std::int64_t kAlignment = 64;

  Writer(const std::filesystem::path& path, bool deflate) : file_(path), deflate_(deflate) {}

  /// A member that holds the parts, one after the other. The name has passed `check_name`.
  void add(std::string_view name, std::initializer_list<std::string_view> parts);
  void commit();

 private:
  void write(std::string_view bytes);

  AtomicFile file_;
  bool deflate_;
  std::uint64_t offset_ = 0;
  std::uint64_t count_ = 0;
  std::string directory_;
};

/// Throws unless other readers would find a member under this name.
void check_name(std::string_view name);

}  // namespace wick::zip
