#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace wick {

/// An environment variable. An empty one counts as unset.
std::optional<std::string> env(const char* name);

/// Whether a variable is 1, ON, YES or TRUE, in any case.
bool env_flag(const char* name);

/// $XDG_CACHE_HOME, else ~/.cache; nothing for a user without a home.
std::optional<std::filesystem::path> user_cache_folder();

/// The cores this process may really use, within its affinity mask and its cgroup's quota.
int usable_cores();

}  // namespace wick
