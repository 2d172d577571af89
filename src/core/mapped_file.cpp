#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "core/fail.h"
#include "core/file_watch.h"
#include "core/files.h"
#include "core/os/fork.h"

namespace wick {
namespace {

struct FileMapping {
  std::span<std::byte> bytes;
  /// These two are set if it is watched.
  std::weak_ptr<const MappedFile> file = {};
  std::atomic<bool>* is_lost = nullptr;
};

/// No mapped byte is touched under the lock, so a thread that faults on one may take it.
struct FileMappings {
  FileMapping* find(const void* address) {
    const auto found = by_end.upper_bound(address);
    const bool holds =
        found != by_end.end() && !by_end.key_comp()(address, found->second.bytes.data());
    return holds ? &found->second : nullptr;
  }

  std::mutex mutex;
  std::map<const void*, FileMapping> by_end;
};

FileMappings& mappings() {
  // Never destroyed, since static tensors may be freed later.
  static FileMappings* const all = [] {
    const auto unlock = [] { mappings().mutex.unlock(); };
    os::on_fork({[] { mappings().mutex.lock(); }, unlock, unlock});
    return new FileMappings;
  }();
  return *all;
}

const void* end_of(std::span<const std::byte> bytes) { return bytes.data() + bytes.size(); }

std::span<std::byte> give_up_mapping_at(const void* address) {
  const std::lock_guard lock(mappings().mutex);
  const FileMapping* mapping = mappings().find(address);
  if (mapping == nullptr || mapping->is_lost == nullptr) return {};
  *mapping->is_lost = true;
  return mapping->bytes;
}

}  // namespace

/// What the file was when it was mapped. Holding it open follows it through a rename.
struct MappedFile::Original {
  using Samples = std::array<std::array<std::byte, 32>, 16>;

  explicit Original(const std::filesystem::path& path)
      : name(path.filename()),
        file(path, os::File::Mode::map),
        stamp(file.stamp()),
        samples(read_samples()) {}

  Samples read_samples() const {
    Samples all{};
    std::error_code ignored;
    for (std::int64_t i = 0; auto& sample : all) {
      file.read_at(stamp.size / std::ssize(all) * i++, sample, ignored);
    }
    return all;
  }

  bool has_changed() const {
    const os::File::Stamp now = file.stamp();
    // `cp -p` may bring the very size and date back, and then looks like a mere rename.
    return now.size != stamp.size || now.written != stamp.written ||
           (now.touched != stamp.touched && read_samples() != samples);
  }

  /// Without its folder, since a server's clients see the error.
  std::filesystem::path name;
  os::File file;
  os::File::Stamp stamp;
  Samples samples;
  std::atomic<bool> is_lost = false;
};

MappedFile::MappedFile() = default;

MappedFile::MappedFile(const std::filesystem::path& path) {
  map({path, os::File::Mode::map}, path);
}

std::shared_ptr<MappedFile> MappedFile::watched(const std::filesystem::path& path) {
  static std::once_flag once;
  std::call_once(once, os::survive_lost_pages, give_up_mapping_at);
  std::shared_ptr<MappedFile> file(new MappedFile);
  file->original_ = std::make_unique<Original>(path);
  file->map(file->original_->file, path);
  const std::lock_guard lock(mappings().mutex);
  if (FileMapping* mapping = mappings().find(file->bytes_.data())) {
    *mapping = {file->bytes_, file, &file->original_->is_lost};
  }
  return file;
}

void MappedFile::map(const os::File& file, const std::filesystem::path& path) {
  const std::optional<std::int64_t> stored = file.size();
  if (!stored) fail("{}: expected a regular file", path);
  const auto size = static_cast<std::size_t>(*stored);
  if (size == 0) return;
  std::error_code error;
  std::byte* const data = file.map(size, error);
  if (error == std::errc::not_enough_memory) {
    fail("{}: not enough memory to map its {}; raise the limit on virtual memory (ulimit -v)", path,
         format_bytes(*stored));
  }
  if (error) fail_file(path, "map into memory", error);
  bytes_ = {data, size};
  const std::lock_guard lock(mappings().mutex);
  mappings().by_end.emplace(end_of(bytes_), FileMapping{bytes_});
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  const std::lock_guard lock(mappings().mutex);
  mappings().by_end.erase(end_of(bytes_));
  os::unmap_file(bytes_);
}

void MappedFile::release(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  const std::lock_guard lock(mappings().mutex);
  const FileMapping* mapping = mappings().find(bytes.data());
  if (mapping != nullptr && mapping == mappings().find(&bytes.back())) {
    os::release_file_pages(bytes);
  }
}

FileWatch::FileWatch(const void* address) {
  const std::lock_guard lock(mappings().mutex);
  const FileMapping* mapping = mappings().find(address);
  if (mapping != nullptr && !mapping->file.expired()) files_.insert(mapping->file);
}

void FileWatch::add(const FileWatch& other) {
  files_.insert(other.files_.begin(), other.files_.end());
}

void FileWatch::check() const {
  for (const auto& watched : files_) {
    if (const auto file = watched.lock(); file && file->original_->has_changed()) {
      fail(
          "{}: the file was changed while it was in use, so it has to be loaded again; to replace "
          "a file that is in use, write the new one beside it and rename that",
          file->original_->name);
    }
  }
  check_readable();
}

void FileWatch::check_readable() const {
  for (const auto& watched : files_) {
    if (const auto file = watched.lock(); file && file->original_->is_lost) {
      fail("{}: the file was shortened, or could not be read, while it was in use; open it again",
           file->original_->name);
    }
  }
}

}  // namespace wick
