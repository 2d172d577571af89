#include "support/files.h"

#include <fmt/core.h>

#include <cstdlib>
#include <random>

#include "core/environment.h"
#include "core/files.h"

namespace wick::test {
namespace {

void assign(const std::string& name, const std::optional<std::string>& value) {
  if (value) {
    setenv(name.c_str(), value->c_str(), 1);
  } else {
    unsetenv(name.c_str());
  }
}

}  // namespace

std::filesystem::path test_data() { return env("WICK_TEST_DATA").value_or(""); }

TempDir::TempDir()
    : path_(std::filesystem::temp_directory_path() /
            fmt::format("wick tést {:08x}", std::random_device{}())) {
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
  assign(name_, value);
}

ScopedEnv::~ScopedEnv() { assign(name_, previous_); }

}  // namespace wick::test
