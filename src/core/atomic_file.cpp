#include <random>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/files.h"

namespace wick {

namespace fs = std::filesystem;

namespace {

/// A temporary file is NAME.XXXXXXXX.incomplete, with eight hexadecimal digits.
constexpr std::string_view kTemporarySuffix = ".incomplete";
constexpr std::size_t kTemporaryDigits = 8;

bool is_temporary_of(std::string_view name, std::string_view target) {
  if (!name.starts_with(target) || !name.ends_with(kTemporarySuffix) ||
      name.size() != target.size() + 1 + kTemporaryDigits + kTemporarySuffix.size()) {
    return false;
  }
  const std::string_view middle = name.substr(target.size(), 1 + kTemporaryDigits);
  return middle.starts_with('.') && middle.find_first_not_of("0123456789abcdef", 1) == middle.npos;
}

/// A writer holds a lock on its temporary file, so one that can be locked has lost its writer.
void remove_if_abandoned(const fs::path& temporary) try {
  const os::File file(temporary, os::File::Mode::overwrite);
  std::error_code ignored;
  if (file.try_lock() == os::File::Lock::taken) fs::remove(temporary, ignored);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is gone, or another user's.
}

void remove_abandoned_temporaries(const fs::path& target) {
  // Filling a folder with files must not take quadratic time.
  constexpr int kMaxEntries = 1000;
  const std::string name = target.filename().string();
  std::error_code error;
  fs::directory_iterator entry(target.parent_path() / ".", error);
  for (int seen = 0; entry != fs::end(entry) && seen < kMaxEntries;
       entry.increment(error), ++seen) {
    if (is_temporary_of(entry->path().filename().string(), name) &&
        fs::is_regular_file(entry->symlink_status(error))) {
      remove_if_abandoned(entry->path());
    }
  }
}

}  // namespace

fs::path link_target(fs::path path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  for (int links = 0; fs::is_symlink(path, error) && !os::descriptor_named(path); ++links) {
    const fs::path next = fs::read_symlink(path, error);
    if (links == kMaxLinks) error = std::make_error_code(std::errc::too_many_symbolic_link_levels);
    if (error) fail_file(path, "open", error);
    path = path.parent_path() / next;
  }
  return path;
}

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || os::descriptor_named(link_target(path));
}

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)), target_(link_target(path_)) {
  if (is_stream(target_)) {
    file_.emplace(target_, os::File::Mode::overwrite);
    return;
  }
  // Through the links, since the system may forbid following those of other users.
  std::error_code error;
  const fs::file_status status = fs::status(path_, error);
  if (!fs::status_known(status)) fail_file(path_, "create", error);
  if (fs::is_directory(status)) fail("{}: is a folder; name a file", path_);
  remove_abandoned_temporaries(target_);
  if (!fs::exists(status)) {
    create_temporary(os::File::Mode::create);
    return;
  }
  if (const std::error_code denial = os::write_denial(target_)) fail_file(path_, "write", denial);
  create_temporary(os::File::Mode::create_private);
  // In this order: on Windows, a temporary that is still private cannot be removed.
  can_rename_ = file_->adopt_access_of(target_) && os::link_count(target_) == 1;
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove(temporary_, ignored);
}

void AtomicFile::create_temporary(os::File::Mode mode) {
  // Until it is locked, another writer may take it for abandoned.
  constexpr int kMaxTries = 3;
  for (int tries = 0; tries < kMaxTries; ++tries) {
    std::error_code ignored;
    if (tries > 0) fs::remove(temporary_, ignored);
    temporary_ = target_;
    temporary_ += fmt::format(".{:08x}{}", std::random_device{}(), kTemporarySuffix);
    file_.emplace(temporary_, mode);
    if (file_->try_lock() != os::File::Lock::busy) return;
  }
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  if (const std::error_code error = file_->write(bytes)) fail_file(path_, "write", error);
}

void AtomicFile::commit() {
  if (!temporary_.empty()) {
    std::error_code error = file_->sync();
    if (error) fail_file(path_, "write", error);
    if (can_rename_) fs::rename(temporary_, target_, error);
    // A file that is mounted on its own, as into a container, is busy.
    if (!can_rename_ || error == std::errc::device_or_resource_busy) {
      try {
        copy_into_target();
      } catch (const Error& failure) {
        // The old content may be gone by now, so the new one must not go too.
        fail("{}; the new content is in {}", failure.what(), std::exchange(temporary_, {}));
      }
    } else if (error) {
      fail_file(path_, "replace", error);
    }
  }
  file_.reset();
}

void AtomicFile::copy_into_target() const {
  const os::File target(target_, os::File::Mode::overwrite);
  std::vector<std::byte> buffer(1 << 20);
  std::error_code error = target.clear();
  for (std::int64_t offset = 0; !error;) {
    const std::size_t count = file_->read_at(offset, buffer, error);
    if (count == 0) break;
    error = target.write(std::span(buffer).first(count));
    offset += static_cast<std::int64_t>(count);
  }
  if (!error) error = target.sync();
  if (error) fail_file(path_, "write", error);
}

}  // namespace wick
