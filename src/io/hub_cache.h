#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/partial_file.h"

namespace wick::hub {

/// One model's part of the cache, laid out and locked as huggingface_hub does it:
///
///     .locks/models--OWNER--NAME/ETAG.lock
///     models--OWNER--NAME/refs/REVISION           holds a commit
///                         blobs/ETAG              the content
///                         snapshots/COMMIT/FILE   a relative link to a blob
///                         .no_exist/COMMIT/FILE   empty; the commit has no such file
///
/// Every name given to it has been checked to be safe in a path.
class Cache {
 public:
  Cache(std::filesystem::path root, std::string_view repo);

  /// The ids of the models that have a folder in the cache, in order.
  static std::vector<std::string> repos(const std::filesystem::path& root);

  /// The commit that `revision` stood for last, if any of its files are here.
  std::optional<std::string> commit_of(std::string_view revision) const;
  std::optional<std::filesystem::path> find(std::string_view commit, std::string_view file) const;
  std::vector<std::string> list(std::string_view commit) const;
  /// The files of every commit, each name once.
  std::vector<std::string> list_all() const;
  /// What they take, with any unfinished downloads.
  std::int64_t bytes() const;
  bool is_absent(std::string_view commit, std::string_view file) const;

  // These two only spare later requests, so they give up quietly in a read-only cache.
  void note_commit(std::string_view revision, std::string_view commit) const;
  void note_absent(std::string_view commit, std::string_view file) const;

  /// Adds a file to a snapshot. Unless the blob is here, or another process brings it meanwhile,
  /// `download` is called to complete it, and once more if what it brought is damaged.
  std::filesystem::path store(std::string_view commit, std::string_view file, const Blob& blob,
                              const std::function<void(PartialFile&)>& download) const;

  // These give the bytes that they have freed. They delete nothing outside the model's folder,
  // wherever its links lead, and throw while one of its files is being downloaded.
  std::int64_t remove_all() const;
  /// Takes the chosen files out of every snapshot, with the blobs that no other file needs.
  std::int64_t remove(const std::function<bool(const std::string& file)>& is_chosen) const;

 private:
  void check_removable() const;
  std::filesystem::path snapshot(std::string_view commit) const;
  std::string name_in_snapshot(const std::filesystem::path& entry) const;
  void create_folders(const std::filesystem::path& entry) const;
  void check_room(std::string_view file, std::int64_t bytes) const;
  void receive(std::string_view file, const Blob& blob, const std::filesystem::path& unfinished,
               const std::function<void(PartialFile&)>& download) const;

  std::filesystem::path root_;
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace wick::hub
