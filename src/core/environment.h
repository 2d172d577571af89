#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace wick {

/// An environment variable. An empty one counts as unset.
std::optional<std::string> env(const char* name);

/// Whether a variable is 1, ON, YES or TRUE, in any case.
bool env_flag(const char* name);

/// The folders in a variable such as PATH.
std::vector<std::filesystem::path> env_folders(const char* name);

/// Nothing for a user without a home.
std::optional<std::filesystem::path> home_folder();

/// $XDG_CACHE_HOME, else ~/.cache.
std::optional<std::filesystem::path> user_cache_folder();

}  // namespace wick
