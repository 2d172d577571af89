#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "wick/error.h"

/// Expects `statement` to throw a wick::Error whose message contains `text`.
#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT([&] { statement; },     \
              ::testing::ThrowsMessage<::wick::Error>(::testing::HasSubstr(text)))

/// Skips the test, visibly, unless the public test data is at hand.
#define REQUIRE_TEST_DATA() \
  if (::wick::test::test_data().empty()) GTEST_SKIP() << "WICK_TEST_DATA is not set"

namespace wick::test {

/// The folder named by WICK_TEST_DATA, or an empty path.
std::filesystem::path test_data();

/// A fresh folder, removed at the end of the scope. Its name holds a space and letters that no
/// legacy code page has together.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(const std::filesystem::path& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

/// Sets an environment variable, or unsets it, until the end of the scope.
class ScopedEnv {
 public:
  ScopedEnv(std::string name, const std::optional<std::string>& value);
  ~ScopedEnv();
  ScopedEnv(const ScopedEnv&) = delete;
  ScopedEnv& operator=(const ScopedEnv&) = delete;

 private:
  std::string name_;
  std::optional<std::string> previous_;
};

}  // namespace wick::test
