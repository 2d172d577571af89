#include "support/files.h"

#include <fmt/core.h>

#include <random>

#include "core/environment.h"
#include "core/files.h"
#include "core/os/system.h"

namespace wick::test {

std::filesystem::path test_data() { return env("WICK_TEST_DATA").value_or(""); }

TempDir::TempDir()
    : path_(std::filesystem::temp_directory_path() /
            fmt::format("wick tést 試 {:08x}", std::random_device{}())) {
  std::filesystem::create_directories(path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TempDir::write(const std::filesystem::path& name,
                                     std::string_view content) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  write_file(file, content);
  return file;
}

ScopedEnv::ScopedEnv(std::string name, const std::optional<std::string>& value)
    : name_(std::move(name)), previous_(env(name_.c_str())) {
  os::set_variable(name_.c_str(), value);
}

ScopedEnv::~ScopedEnv() { os::set_variable(name_.c_str(), previous_); }

}  // namespace wick::test
