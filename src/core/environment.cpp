#include "core/environment.h"

#include <cctype>
#include <sstream>

#include "core/os/system.h"

namespace wick {

std::optional<std::string> env(const char* name) {
  std::optional<std::string> value = os::get_variable(name);
  if (value && value->empty()) value.reset();
  return value;
}

bool env_flag(const char* name) {
  std::string value = env(name).value_or("");
  for (char& c : value) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

std::vector<std::filesystem::path> env_folders(const char* name) {
  std::vector<std::filesystem::path> folders;
  std::istringstream list(env(name).value_or(""));
  for (std::string folder; std::getline(list, folder, os::kIsWindows ? ';' : ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
}

std::optional<std::filesystem::path> home_folder() {
  return env(os::kIsWindows ? "USERPROFILE" : "HOME");
}

std::optional<std::filesystem::path> user_cache_folder() {
  if (const auto folder = env("XDG_CACHE_HOME")) return *folder;
  if (const auto home = home_folder()) return *home / ".cache";
  return std::nullopt;
}

}  // namespace wick
