#include "io/partial_file.h"

namespace wick {

PartialFile::PartialFile(std::filesystem::path path)
    : path_(std::move(path)),
      file_(path_, os::File::Mode::append),
      size_(file_.size().value_or(0)) {}

void PartialFile::append(std::string_view bytes) {
  check(file_.write(std::as_bytes(std::span(bytes))));
  size_ += std::ssize(bytes);
}

void PartialFile::clear() {
  if (size_ > 0) check(file_.clear());
  size_ = 0;
}

void PartialFile::finish(const std::filesystem::path& target) {
  check(file_.sync());
  std::filesystem::rename(path_, target);
}

void PartialFile::check(std::error_code error) const {
  if (error) throw std::filesystem::filesystem_error("write", path_, error);
}

}  // namespace wick
