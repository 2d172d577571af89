#include "core/files.h"

#include <algorithm>
#include <array>
#include <system_error>

#include "core/fail.h"

namespace wick {
namespace {

std::string read_all(const os::File& file, const std::filesystem::path& name,
                     std::int64_t max_bytes) {
  std::string content;
  std::array<char, 1 << 16> buffer;
  std::error_code error;
  while (const std::size_t count = file.read(std::as_writable_bytes(std::span(buffer)), error)) {
    content.append(buffer.data(), count);
    if (std::ssize(content) > max_bytes) {
      fail("{}: larger than the limit of {}", name, format_bytes(max_bytes));
    }
  }
  if (error) fail_file(name, "read", error);
  return content;
}

}  // namespace

std::string read_file_start(const std::filesystem::path& path, std::int64_t bytes) {
  const os::File file(path, os::File::Mode::map);
  std::string start(std::min(bytes, file.size().value_or(0)), '\0');
  std::error_code error;
  start.resize(file.read(std::as_writable_bytes(std::span(start)), error));
  if (error) fail_file(path, "read", error);
  return start;
}

std::string read_file(const std::filesystem::path& path, std::int64_t max_bytes) {
  return read_all({path, os::File::Mode::read}, path, max_bytes);
}

std::string read_standard_input(std::int64_t max_bytes) {
  return read_all(os::File::standard_input(), "standard input", max_bytes);
}

void write_file(const std::filesystem::path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

}  // namespace wick
