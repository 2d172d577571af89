#include "io/staged_folder.h"

#include <utility>
#include <vector>

#include "core/fail.h"
#include "io/output_guard.h"

namespace wick {

namespace fs = std::filesystem;

StagedFolder::StagedFolder(fs::path folder, std::set<fs::path> spared)
    : folder_(std::move(folder)), spared_(std::move(spared)) {
  if (folder_.empty()) fail("the folder to save in has no name");
  std::error_code error;
  is_new_ = fs::create_directories(folder_, error);
  // Inside the folder, it is on the same file system. Another writer may take a name first.
  while (!error && !fs::create_directory(stage_ = unused_path(folder_ / ".partial"), error)) {
  }
  if (error) fail_file(folder_, "write in this folder", error);
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  if (!stage_.empty()) fs::remove_all(stage_, ignored);
  if (is_new_) fs::remove(folder_, ignored);
}

fs::path StagedFolder::add(std::string_view name) {
  remove(name);
  incoming_.emplace(name);
  fs::path path = stage_ / "new" / name;
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) fail_file(path, "create", error);
  return path;
}

void StagedFolder::remove(std::string_view name) {
  const fs::path path = folder_ / name;
  std::error_code ignored;
  if (!fs::exists(fs::symlink_status(path, ignored))) return;
  if (fs::is_directory(path, ignored)) fail("{}: this is a folder; move it away", path);
  for (const fs::path& file : spared_) {
    check_spares(path, file, "a file of the model that was loaded");
  }
  outgoing_.emplace(name);
}

void StagedFolder::commit() {
  std::vector<std::pair<fs::path, fs::path>> moves;
  moves.reserve(outgoing_.size() + incoming_.size());
  for (const std::string& name : outgoing_)
    moves.emplace_back(folder_ / name, stage_ / "old" / name);
  for (const std::string& name : incoming_)
    moves.emplace_back(stage_ / "new" / name, folder_ / name);
  for (std::size_t done = 0; done < moves.size(); ++done) {
    const auto& [from, to] = moves[done];
    std::error_code error;
    fs::create_directories(to.parent_path(), error);
    if (!error) fs::rename(from, to, error);
    if (!error) continue;
    for (std::error_code stuck; done-- > 0;) {
      fs::rename(moves[done].second, moves[done].first, stuck);
      // What cannot be put back stays where it is.
      if (stuck) stage_.clear();
    }
    fail_file(from, "move", error);
  }
  is_new_ = false;
}

}  // namespace wick
