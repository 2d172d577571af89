#include "io/hub_cache.h"

#include <algorithm>
#include <random>
#include <set>
#include <thread>

#include "core/fail.h"
#include "core/files.h"
#include "core/interrupt.h"
#include "io/hub_names.h"
#include "io/hub_settings.h"

namespace wick::hub {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::string_view kFolderPrefix = "models--";
constexpr std::int64_t kMaxRefBytes = 1024;
constexpr std::string_view kRemedy = "set HF_HUB_CACHE to a writable folder with enough room";
/// Tells backup programs to skip the folder; see https://bford.info/cachedir/.
constexpr std::string_view kCacheTag = "Signature: 8a477f597d28d172789f06886806bc55\n";

/// An exclusive lock, which the system releases however the process ends.
class FileLock {
 public:
  FileLock(const fs::path& path, std::string_view file) {
    constexpr auto kPollInterval = 20ms;
    constexpr auto kQuietPolls = 2s / kPollInterval;
    for (std::int64_t polls = 0; !try_lock(path); ++polls) {
      if (polls == kQuietPolls) warn("waiting for another process that is downloading {}", file);
      poll_interrupt();
      std::this_thread::sleep_for(kPollInterval);
    }
  }

  /// False on a file system that has no locks.
  bool held() const { return file_.has_value(); }

 private:
  bool try_lock(const fs::path& path) {
    try {
      file_.emplace(path, os::File::Mode::append);
    } catch (const Error& error) {
      fail("{}; {}", error.what(), kRemedy);
    }
    const os::File::Lock lock = file_->try_lock();
    if (lock != os::File::Lock::taken) file_.reset();
    return lock != os::File::Lock::busy;
  }

  std::optional<os::File> file_;
};

std::string folder_name(std::string_view repo) {
  std::string name = fmt::format("{}{}", kFolderPrefix, repo);
  if (const std::size_t slash = name.find('/'); slash != std::string::npos) {
    name.replace(slash, 1, "--");
  }
  return name;
}

/// Nothing for the folder of a data set, or of anything else but a model.
std::optional<std::string> repo_of(const fs::path& folder) {
  const std::string name = to_string(folder.filename());
  if (!name.starts_with(kFolderPrefix)) return std::nullopt;
  std::string repo = name.substr(kFolderPrefix.size());
  if (const std::size_t dashes = repo.find("--"); dashes != std::string::npos) {
    repo.replace(dashes, 2, "/");
  }
  return is_repo_id(repo) ? std::optional(repo) : std::nullopt;
}

/// The files and links at any depth, without following a link to a folder. None for a missing one.
std::vector<fs::path> entries_under(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (!fs::is_directory(entry->symlink_status(error))) entries.push_back(entry->path());
  }
  return entries;
}

std::int64_t size_of(const fs::path& file) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(file, error);
  return error ? 0 : static_cast<std::int64_t>(size);
}

/// Gives the bytes that it frees, which for a link are none.
std::int64_t remove_entry(const fs::path& entry) {
  const std::int64_t bytes = fs::is_symlink(entry) ? 0 : size_of(entry);
  fs::remove(entry);
  return bytes;
}

/// huggingface_hub may keep a blob's content in a store that all models share.
std::int64_t remove_blobs(const std::vector<fs::path>& blobs) {
  std::int64_t freed = 0;
  std::int64_t shared = 0;
  for (const fs::path& blob : blobs) {
    if (fs::is_symlink(blob)) shared += size_of(blob);
    freed += remove_entry(blob);
  }
  if (shared > 0) {
    warn("{} stay, since other models may share them; `hf cache prune` deletes what none uses",
         format_bytes(shared));
  }
  return freed;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool has_size(const fs::path& path, std::int64_t size) {
  std::error_code ignored;
  return fs::file_size(path, ignored) == static_cast<std::uintmax_t>(size);
}

bool try_write(const fs::path& path, std::string_view content) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  try {
    write_file(path, content);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Only a lock's holder may resume. The name is wick's own, because other programs fill theirs out
/// of order.
fs::path partial_path(fs::path blob, const FileLock& lock) {
  return blob += lock.held() ? ".wick.incomplete"
                             : fmt::format(".{:08x}.incomplete", std::random_device{}());
}

bool try_link(const fs::path& blob, const fs::path& entry) {
  std::error_code error;
  if (!is_file(entry)) fs::remove(entry, error);  // A link whose blob was deleted.
  fs::create_symlink(blob.lexically_relative(entry.parent_path()), entry, error);
  return is_file(entry);
}

}  // namespace

Cache::Cache(fs::path root, std::string_view repo)
    : root_(std::move(root)),
      folder_(root_ / folder_name(repo)),
      locks_(root_ / ".locks" / folder_name(repo)) {}

std::vector<std::string> Cache::repos(const fs::path& root) {
  std::vector<std::string> ids;
  std::error_code error;
  for (fs::directory_iterator entry(root, error), end; entry != end; entry.increment(error)) {
    const std::optional<std::string> repo = repo_of(entry->path());
    if (std::error_code ignored; repo && entry->is_directory(ignored)) ids.push_back(*repo);
  }
  if (error && error != std::errc::no_such_file_or_directory) fail_file(root, "list", error);
  std::ranges::sort(ids);
  return ids;
}

fs::path Cache::snapshot(std::string_view commit) const { return folder_ / "snapshots" / commit; }

std::optional<std::string> Cache::commit_of(std::string_view revision) const {
  std::string commit(revision);
  if (!is_commit(commit)) {
    const fs::path ref = folder_ / "refs" / revision;
    try {
      commit = ascii::trim(read_file(ref, kMaxRefBytes));
    } catch (const Error&) {
      return std::nullopt;
    }
  }
  std::error_code ignored;
  if (!is_commit(commit) || fs::is_empty(snapshot(commit), ignored) || ignored) return std::nullopt;
  return commit;
}

std::optional<fs::path> Cache::find(std::string_view commit, std::string_view file) const {
  fs::path entry = snapshot(commit) / file;
  return is_file(entry) ? std::optional(std::move(entry)) : std::nullopt;
}

std::vector<std::string> Cache::list(std::string_view commit) const {
  const fs::path folder = snapshot(commit);
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (is_file(*entry)) files.push_back(entry->path().lexically_relative(folder).generic_string());
  }
  return files;
}

std::vector<std::string> Cache::list_all() const {
  std::set<std::string> files;
  for (const fs::path& entry : entries_under(folder_ / "snapshots")) {
    if (is_file(entry)) files.insert(name_in_snapshot(entry));
  }
  return {files.begin(), files.end()};
}

std::string Cache::name_in_snapshot(const fs::path& entry) const {
  const std::string with_commit = entry.lexically_relative(folder_ / "snapshots").generic_string();
  return with_commit.substr(with_commit.find('/') + 1);
}

std::int64_t Cache::bytes() const {
  std::int64_t total = 0;
  for (const fs::path& blob : entries_under(folder_ / "blobs")) total += size_of(blob);
  for (const fs::path& entry : entries_under(folder_ / "snapshots")) {
    if (std::error_code ignored; !fs::is_symlink(entry, ignored)) total += size_of(entry);
  }
  return total;
}

bool Cache::is_absent(std::string_view commit, std::string_view file) const {
  return is_file(folder_ / ".no_exist" / commit / file);
}

void Cache::note_commit(std::string_view revision, std::string_view commit) const {
  if (!is_commit(revision) && commit_of(revision) != commit) {
    try_write(folder_ / "refs" / revision, commit);
  }
}

void Cache::note_absent(std::string_view commit, std::string_view file) const {
  try_write(folder_ / ".no_exist" / commit / file, "");
}

void Cache::create_folders(const fs::path& entry) const {
  fs::create_directories(locks_);
  fs::create_directories(folder_ / "blobs");
  fs::create_directories(entry.parent_path());
  if (const fs::path tag = root_ / "CACHEDIR.TAG"; !is_file(tag)) try_write(tag, kCacheTag);
}

void Cache::check_room(std::string_view file, std::int64_t bytes) const {
  std::error_code error;
  const fs::space_info space = fs::space(folder_, error);
  // Some network file systems report no capacity at all.
  if (error || space.capacity == 0 || space.free >= static_cast<std::uintmax_t>(bytes)) return;
  fail(
      "{}: {} needs {} more, but the disk has {} free; make room, or set HF_HUB_CACHE to a folder "
      "on another disk",
      root_, file, format_bytes(bytes), format_bytes(static_cast<std::int64_t>(space.available)));
}

void Cache::receive(std::string_view file, const Blob& blob, const fs::path& unfinished,
                    const std::function<void(PartialFile&)>& download) const {
  PartialFile partial(unfinished, blob);
  const auto complete = [&] {
    check_room(file, blob.size - partial.size());
    download(partial);
    return partial.finish(folder_ / "blobs" / blob.etag);
  };
  if (complete()) return;
  warn("{} does not have the hash that the hub gives it; downloading it again", file);
  if (complete()) return;
  fail(
      "{}: arrived damaged twice: it does not have the hash {}; check HF_ENDPOINT and any proxy, "
      "and try again",
      file, blob.etag);
}

fs::path Cache::store(std::string_view commit, std::string_view file, const Blob& blob,
                      const std::function<void(PartialFile&)>& download) const try {
  fs::path entry = snapshot(commit) / file;
  create_folders(entry);
  const FileLock lock(locks_ / (blob.etag + ".lock"), file);
  if (is_file(entry)) return entry;

  const fs::path content = folder_ / "blobs" / blob.etag;
  const fs::path unfinished = partial_path(content, lock);
  const bool is_new = !has_size(content, blob.size);
  try {
    if (is_new) receive(file, blob, unfinished, download);
  } catch (...) {
    if (std::error_code ignored; !lock.held() || has_size(unfinished, 0)) {
      fs::remove(unfinished, ignored);  // No later run has a use for it.
    }
    throw;
  }
  if (!is_new) fs::remove(unfinished);  // Another program has finished what wick began.
  if (use_symlinks() && try_link(content, entry)) return entry;
  // Other snapshots may link to a blob that was here before.
  if (!is_new) fs::copy_file(content, unfinished, fs::copy_options::overwrite_existing);
  fs::rename(is_new ? content : unfinished, entry);
  return entry;
} catch (const fs::filesystem_error& error) {
  fail("{}: cannot store {}: {}; {}", root_, file, error.code().message(), kRemedy);
}

void Cache::check_removable() const {
  for (const fs::path& folder : {folder_, folder_ / "blobs", folder_ / "snapshots"}) {
    if (fs::is_symlink(folder)) {
      fail("{}: is a link to a folder outside the cache; delete that folder and the link yourself",
           folder);
    }
  }
  for (const fs::path& lock : entries_under(locks_)) {
    if (os::File(lock, os::File::Mode::append).try_lock() == os::File::Lock::busy) {
      fail("{}: another process is downloading this model; stop it, or wait for it", folder_);
    }
  }
}

std::int64_t Cache::remove_all() const try {
  check_removable();
  std::int64_t freed = 0;
  for (const fs::path& entry : entries_under(folder_ / "snapshots")) freed += remove_entry(entry);
  freed += remove_blobs(entries_under(folder_ / "blobs"));
  fs::remove_all(folder_);
  return freed;
} catch (const fs::filesystem_error& error) {
  fail_file(error.path1(), "delete", error.code());
}

std::int64_t Cache::remove(const std::function<bool(const std::string&)>& is_chosen) const try {
  check_removable();
  std::int64_t freed = 0;
  std::set<fs::path> released;
  std::set<fs::path> needed;
  for (const fs::path& entry : entries_under(folder_ / "snapshots")) {
    const bool goes = is_chosen(name_in_snapshot(entry));
    if (fs::is_symlink(entry))
      (goes ? released : needed).insert(fs::read_symlink(entry).filename());
    if (goes) freed += remove_entry(entry);
  }
  std::vector<fs::path> blobs = entries_under(folder_ / "blobs");
  std::erase_if(blobs, [&](const fs::path& blob) {
    return !released.contains(blob.filename()) || needed.contains(blob.filename());
  });
  freed += remove_blobs(blobs);
  if (list_all().empty() && bytes() == 0) fs::remove_all(folder_);
  return freed;
} catch (const fs::filesystem_error& error) {
  fail_file(error.path1(), "delete", error.code());
}

}  // namespace wick::hub
