#include "core/files.h"

#include <iterator>

#include "support/files.h"

namespace wick::test {
namespace {

constexpr std::int64_t kLimit = 1 << 20;

std::ptrdiff_t entries_in(const TempDir& folder) {
  return std::distance(std::filesystem::directory_iterator(folder.path()), {});
}

TEST(Files, AreReadBackExactly) {
  const TempDir folder;
  const std::string content = std::string(200'000, 'x') + '\0' + "\r\n";
  EXPECT_EQ(read_file(folder.write("a", content), std::ssize(content)), content);
  EXPECT_EQ(read_file(folder.write("a", ""), 0), "");
}

TEST(Files, ErrorsNameThePathAndTheCause) {
  const TempDir folder;
  EXPECT_ERROR(read_file(folder.path() / "gone", kLimit), "gone: cannot open: No such file");
  EXPECT_ERROR(read_file(folder.path(), kLimit), "cannot read: Is a directory");
  EXPECT_ERROR(read_file(folder.write("big", "12345"), 4), "big: larger than the limit of 4 B");
  EXPECT_ERROR(write_file(folder.path() / "gone" / "a", ""), "cannot create: No such file");
  EXPECT_ERROR(MappedFile{folder.path()}, "expected a regular file");
}

TEST(MappedFile, ChangesNeverReachTheFile) {
  const TempDir folder;
  const auto path = folder.write("a", "abc");
  {
    const MappedFile file(path);
    ASSERT_EQ(file.bytes().size(), 3);
    EXPECT_EQ(file.bytes()[2], std::byte{'c'});
    file.bytes()[0] = std::byte{'x'};
  }
  EXPECT_EQ(read_file(path, kLimit), "abc");
  EXPECT_TRUE(MappedFile(folder.write("empty", "")).bytes().empty());
}

TEST(File, ALockExcludesOthersUntilItIsClosed) {
  using os::File;
  const TempDir folder;
  const File other(folder.path() / "lock", File::Mode::append);
  {
    const File holder(folder.path() / "lock", File::Mode::append);
    EXPECT_EQ(holder.try_lock(), File::Lock::taken);
    EXPECT_EQ(other.try_lock(), File::Lock::busy);
  }
  EXPECT_EQ(other.try_lock(), File::Lock::taken);
}

TEST(File, AppendsAfterWhatIsThereOrIsLeft) {
  const TempDir folder;
  const auto path = folder.write("a", "old");
  const os::File file(path, os::File::Mode::append);
  const auto more = std::as_bytes(std::span(std::string_view("er")));
  EXPECT_FALSE(file.write(more));
  EXPECT_EQ(read_file(path, kLimit), "older");
  EXPECT_FALSE(file.clear());
  EXPECT_FALSE(file.write(more));
  EXPECT_EQ(read_file(path, kLimit), "er");
}

TEST(AtomicFile, ReplacesOnlyOnCommit) {
  const TempDir folder;
  const auto path = folder.write("a", "old");
  AtomicFile file(path);
  file.write("new");
  file.write("er");
  EXPECT_EQ(read_file(path, kLimit), "old");
  file.commit();
  EXPECT_EQ(read_file(path, kLimit), "newer");
  EXPECT_EQ(entries_in(folder), 1);
}

TEST(AtomicFile, LeavesNothingBehindWithoutACommit) {
  const TempDir folder;
  AtomicFile(folder.path() / "a").write("half");
  EXPECT_EQ(entries_in(folder), 0);
  folder.write("taken/file", "");
  EXPECT_ERROR(write_file(folder.path() / "taken", "text"), "taken: cannot replace");
  EXPECT_EQ(entries_in(folder), 1);
}

}  // namespace
}  // namespace wick::test
