#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>

namespace wick {

/// Files that take their places in a folder together, once all are written. Without a commit, or
/// after one that fails, the folder is as it was.
class StagedFolder {
 public:
  /// Makes the folder if need be. None of the files in `spared` is ever replaced or removed.
  StagedFolder(std::filesystem::path folder, std::set<std::filesystem::path> spared);
  ~StagedFolder();
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;

  /// Where to write the file that is to have this name.
  std::filesystem::path add(std::string_view name);
  /// Has the commit remove the file of this name that is there now, if any.
  void remove(std::string_view name);
  void commit();

 private:
  std::filesystem::path folder_, stage_;
  std::set<std::filesystem::path> spared_;
  std::set<std::string> incoming_, outgoing_;
  bool is_new_ = false;
};

}  // namespace wick
