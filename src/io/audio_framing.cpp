#include "io/audio_framing.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "core/files.h"

namespace wick {
namespace {

constexpr std::size_t kOggHeader = 27;
constexpr std::size_t kOggFlags = 5;
constexpr int kOggFirstPage = 2;
constexpr int kOggLastPage = 4;

/// 0 unless the bytes start with a whole page.
std::size_t ogg_page_size(std::string_view bytes) {
  if (bytes.size() < kOggHeader || !bytes.starts_with("OggS")) return 0;
  const std::size_t segments = static_cast<unsigned char>(bytes[kOggHeader - 1]);
  std::size_t size = kOggHeader + segments;
  for (const char length : bytes.substr(kOggHeader, segments))
    size += static_cast<unsigned char>(length);
  return size <= bytes.size() ? size : 0;
}

std::size_t first_ogg_size(std::string_view bytes) {
  constexpr int kPagesBetweenReleases = 256;
  bool has_audio = false;
  std::size_t at = 0;
  for (int page = 1; const std::size_t size = ogg_page_size(bytes.substr(at)); ++page, at += size) {
    const bool is_first = (bytes[at + kOggFlags] & kOggFirstPage) != 0;
    if (is_first && has_audio) return at;
    has_audio |= !is_first;
    if (page % kPagesBetweenReleases == 0) MappedFile::release(std::as_bytes(std::span(bytes)));
  }
  return bytes.size();
}

std::size_t big_endian(std::string_view digits, int bits) {
  std::size_t value = 0;
  for (const char digit : digits) value = value << bits | (digit & ((1 << bits) - 1));
  return value;
}

std::size_t id3_size(std::string_view bytes) {
  constexpr std::size_t kHeader = 10;
  if (!bytes.starts_with("ID3") || bytes.size() < kHeader) return 0;
  return std::min(kHeader + big_endian(bytes.substr(6, 4), 7), bytes.size());
}

bool starts_mp3(std::string_view bytes) {
  constexpr std::size_t kSync = 0xFFE0;
  return (big_endian(bytes.substr(id3_size(bytes), 2), 8) & kSync) == kSync;
}

/// Its name, its flags, the frames and the bytes. Empty if the file has none.
std::string_view xing_header(std::string_view bytes) {
  constexpr std::size_t kSize = 16;
  const std::string_view frame = bytes.substr(id3_size(bytes), 64);
  const std::size_t at = std::min(frame.find("Xing"), frame.find("Info"));
  return at < frame.size() && frame.size() - at >= kSize ? frame.substr(at, kSize) : "";
}

std::size_t first_mp3_size(std::string_view bytes) {
  constexpr int kHasFramesAndBytes = 3;
  constexpr std::size_t kOldTag = 128;
  const std::string_view header = xing_header(bytes);
  if (header.empty() || (header[7] & kHasFramesAndBytes) != kHasFramesAndBytes) return bytes.size();
  const auto within = [&](std::size_t at) { return std::min(at, bytes.size()); };
  std::size_t end = within(id3_size(bytes) + big_endian(header.substr(12), 8));
  if (bytes.substr(end).starts_with("TAG")) end = within(end + kOldTag);
  return end > id3_size(bytes) && starts_mp3(bytes.substr(end)) ? end : bytes.size();
}

}  // namespace

std::vector<std::string_view> split_recordings(std::string_view bytes) {
  std::vector<std::string_view> recordings;
  do {
    const std::size_t size = starts_mp3(bytes) ? first_mp3_size(bytes) : first_ogg_size(bytes);
    recordings.push_back(bytes.substr(0, size));
    bytes.remove_prefix(size);
  } while (!bytes.empty());
  return recordings;
}

bool is_cut_short(std::string_view bytes) {
  if (constexpr std::size_t kDataSizeAt = 28; bytes.starts_with("RF64")) {
    std::uint64_t stated = 0;
    if (bytes.size() < kDataSizeAt + sizeof stated) return true;
    std::memcpy(&stated, &bytes[kDataSizeAt], sizeof stated);
    return stated > bytes.size();
  }
  if (!bytes.starts_with("OggS")) return false;
  const std::string_view last =
      bytes.substr(std::min(bytes.rfind(std::string_view("OggS\0", 5)), bytes.size()));
  return ogg_page_size(last) == 0 || (last[kOggFlags] & kOggLastPage) == 0;
}

bool states_mp3_length(std::string_view bytes) { return !xing_header(bytes).empty(); }

}  // namespace wick
