#include "core/files.h"

#include <iterator>

#include "core/file_watch.h"
#include "core/os/system.h"
#include "support/files.h"

namespace wick::test {
namespace {

namespace fs = std::filesystem;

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
  EXPECT_ERROR(write_file(folder.path() / "taken", "text"), "taken: is a folder");
  EXPECT_EQ(entries_in(folder), 1);
}

TEST(AtomicFile, WritesThroughHardLinks) {
  const TempDir folder;
  const auto path = folder.write("a", "the old content");
  fs::create_hard_link(path, folder.path() / "b");
  AtomicFile(path).write("half");
  EXPECT_EQ(read_file(path, kLimit), "the old content");
  write_file(path, "new");
  EXPECT_EQ(read_file(folder.path() / "b", kLimit), "new");
  EXPECT_EQ(entries_in(folder), 2);
}

TEST(AtomicFile, RemovesOnlyItsOwnAbandonedTemporaries) {
  const TempDir folder;
  const auto abandoned = folder.write("a.0123abcd.incomplete", "half");
  for (const char* name : {"b.0123abcd.incomplete", "a.my-notes.incomplete", "a.incomplete"}) {
    folder.write(name, "kept");
  }
  AtomicFile slow(folder.path() / "a");
  EXPECT_FALSE(fs::exists(abandoned));
  write_file(folder.path() / "a", "quick");
  slow.write("slow");
  slow.commit();
  EXPECT_EQ(read_file(folder.path() / "a", kLimit), "slow");
  EXPECT_EQ(entries_in(folder), 4);
}

/// What Windows lacks, or does not allow.
class PosixFiles : public ::testing::Test {
 protected:
  void SetUp() override {
    if (os::kIsWindows) GTEST_SKIP() << "needs POSIX's modes, links and mappings";
  }

  /// In place, as `cp` does.
  void overwrite(std::string_view content) const {
    const os::File file(path_, os::File::Mode::overwrite);
    EXPECT_FALSE(file.clear());
    EXPECT_FALSE(file.write(std::as_bytes(std::span(content))));
  }

  const TempDir folder_;
  const fs::path path_ = folder_.write("a", std::string(100'000, 'x'));
};

TEST_F(PosixFiles, KeepTheirModeEvenWhileTheyAreWritten) {
  for (const auto mode : {fs::perms{0600}, fs::perms{0666}, fs::perms{0750}}) {
    fs::permissions(path_, mode);
    AtomicFile file(path_);
    for (const auto& entry : fs::directory_iterator(folder_.path())) {
      EXPECT_EQ(entry.status().permissions(), mode);
    }
    file.commit();
    EXPECT_EQ(fs::status(path_).permissions(), mode);
  }
}

TEST_F(PosixFiles, AreWrittenThroughLinksEvenDanglingOnes) {
  const fs::path link = folder_.path() / "link";
  fs::create_symlink("middle", link);
  fs::create_symlink("end", folder_.path() / "middle");
  for (const char* content : {"first", "second"}) {
    write_file(link, content);
    EXPECT_TRUE(fs::is_symlink(link));
    EXPECT_EQ(read_file(folder_.path() / "end", kLimit), content);
  }
  fs::create_symlink("loop", folder_.path() / "loop");
  EXPECT_ERROR(write_file(folder_.path() / "loop", ""), "Too many levels");
}

TEST_F(PosixFiles, ShortenedUnderAWatchReadAsZerosAndSaySo) {
  const auto file = MappedFile::watched(path_);
  const FileWatch watch(&file->bytes().back());
  overwrite("");
  EXPECT_NO_THROW(watch.check_readable());
  EXPECT_EQ(file->bytes().back(), std::byte{0});
  EXPECT_ERROR(watch.check_readable(), "a: the file was shortened");
  EXPECT_ERROR(watch.check(), "a: the file was changed while it was in use");
}

TEST_F(PosixFiles, OverwrittenUnderAWatchAreNoticedEvenWithTheirOldSizeAndDate) {
  auto file = MappedFile::watched(path_);
  const FileWatch watch(file->bytes().data());
  const auto date = fs::last_write_time(path_);
  const os::File same(path_, os::File::Mode::read);
  // The system's clock moves in steps.
  for (const auto touched = same.stamp().touched; same.stamp().touched == touched;) {
    overwrite(std::string(100'000, 'y'));
    fs::last_write_time(path_, date);
  }
  EXPECT_ERROR(watch.check(), "was changed");
  file.reset();
  EXPECT_NO_THROW(watch.check());
}

TEST_F(PosixFiles, RenamedOrReplacedUnderAWatchStayGood) {
  const auto file = MappedFile::watched(path_);
  const FileWatch watch(file->bytes().data());
  fs::permissions(path_, fs::perms{0600});
  fs::rename(path_, folder_.path() / "b");
  write_file(folder_.path() / "b", "new");
  EXPECT_EQ(file->bytes().back(), std::byte{'x'});
  EXPECT_NO_THROW(watch.check());
}

}  // namespace
}  // namespace wick::test
