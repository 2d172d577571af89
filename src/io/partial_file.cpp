#include "io/partial_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

namespace wick {

PartialFile::PartialFile(std::filesystem::path path)
    : path_(std::move(path)),
      file_(path_, O_WRONLY | O_CREAT | O_APPEND),
      size_(::lseek(file_.get(), 0, SEEK_END)) {
  check(size_ >= 0);
}

void PartialFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    check(written >= 0);
    size_ += written;
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void PartialFile::clear() {
  if (size_ > 0) check(::ftruncate(file_.get(), 0) == 0);
  size_ = 0;
}

void PartialFile::finish(const std::filesystem::path& target) {
  check(::fsync(file_.get()) == 0);
  std::filesystem::rename(path_, target);
}

void PartialFile::check(bool succeeded) const {
  if (succeeded) return;
  const std::error_code error(errno, std::generic_category());
  throw std::filesystem::filesystem_error("write", path_, error);
}

}  // namespace wick
