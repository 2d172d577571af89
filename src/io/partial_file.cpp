#include "io/partial_file.h"

#include <algorithm>

#include "core/fail.h"
#include "core/interrupt.h"
#include "io/ascii.h"

namespace wick::hub {

PartialFile::PartialFile(std::filesystem::path path, const Blob& blob)
    : path_(std::move(path)),
      blob_{ascii::lower(blob.etag), blob.size},
      file_(path_, os::File::Mode::append),
      size_(file_.size().value_or(0)) {
  start_hashing();
  if (size_ > blob_.size) clear();
  if (size_ > 0 && !digests_.empty()) hash_earlier_bytes();
}

void PartialFile::start_hashing() {
  digests_.clear();
  if (!ascii::is_hexadecimal(blob_.etag)) return;
  if (blob_.etag.size() == 64) digests_.emplace_back(Digest::Kind::sha256);
  if (blob_.etag.size() != 40) return;
  // git puts a header before the content. Some mirrors hash the content alone.
  digests_.emplace_back(Digest::Kind::sha1).add(fmt::format("blob {}", blob_.size) + '\0');
  digests_.emplace_back(Digest::Kind::sha1);
}

void PartialFile::hash_earlier_bytes() {
  const os::File earlier(path_, os::File::Mode::read);
  std::string buffer(1 << 20, '\0');
  std::error_code error;
  while (const std::size_t count = earlier.read(std::as_writable_bytes(std::span(buffer)), error)) {
    poll_interrupt();
    for (Digest& digest : digests_) digest.add({buffer.data(), count});
  }
  check(error);
}

void PartialFile::append(std::string_view bytes) {
  check(file_.write(std::as_bytes(std::span(bytes))));
  for (Digest& digest : digests_) digest.add(bytes);
  size_ += std::ssize(bytes);
}

void PartialFile::clear() {
  if (size_ > 0) check(file_.clear());
  size_ = 0;
  start_hashing();
}

bool PartialFile::finish(const std::filesystem::path& target) {
  const auto fits = [&](Digest& digest) { return digest.finish() == blob_.etag; };
  if (!digests_.empty() && std::ranges::none_of(digests_, fits)) {
    clear();
    return false;
  }
  check(file_.sync());
  std::filesystem::rename(path_, target);
  return true;
}

void PartialFile::check(std::error_code error) const {
  if (error) throw std::filesystem::filesystem_error("write", path_, error);
}

}  // namespace wick::hub
