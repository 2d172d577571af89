#include "formats/bytes.h"

#include "core/backend.h"
#include "core/files.h"
#include "formats/json.h"

namespace wick {

SharedBytes SharedBytes::map(const std::filesystem::path& path, Backing backing) {
  const auto file =
      backing == Backing::file ? std::make_shared<MappedFile>(path) : MappedFile::watched(path);
  const std::string_view view(reinterpret_cast<const char*>(file->bytes().data()),
                              file->bytes().size());
  refuse_lfs_pointer(view, to_string(path));
  return {file, view, backing == Backing::own_memory};
}

void fail_damaged(std::string_view problem) {
  fail("{}; the file is damaged, so download or save it again", problem);
}

std::string_view ByteReader::take(std::uint64_t count) {
  if (count > rest_.size()) {
    fail_damaged(fmt::format("{} is truncated: {} bytes are left where {} are needed", what_,
                             rest_.size(), count));
  }
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

std::string_view ByteReader::line() {
  const std::string_view text = take(std::min(rest_.find('\n'), rest_.size()));
  take(1);
  return text;
}

void MemoryAllowance::take(std::int64_t bytes) {
  // Asking the system takes longer than loading a small file.
  constexpr std::int64_t kUnchecked = std::int64_t{64} << 20;
  taken_ += bytes;
  if (taken_ <= kUnchecked) return;
  if (!free_) free_ = Backend::of(Device::cpu()).free_memory();
  if (taken_ > *free_) {
    fail(
        "not enough memory: reading the file takes at least {}, and {} is free; one that is not "
        "compressed can be loaded with mmap",
        format_bytes(taken_), format_bytes(*free_));
  }
}

}  // namespace wick
