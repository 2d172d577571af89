#pragma once

#include <cstdio>
#include <ctime>
#include <optional>
#include <string>

namespace wick::os {

#ifdef _WIN32
inline constexpr bool kIsWindows = true;
#else
inline constexpr bool kIsWindows = false;
#endif

/// Environment variables, in UTF-8. Changing one is safe only while no other thread runs.
std::optional<std::string> get_variable(const char* name);
void set_variable(const char* name, const std::optional<std::string>& value);

/// The cores this process may really use, within its affinity mask and its cgroup's quota.
int usable_cores();
std::string processor_name();

bool is_terminal(std::FILE* stream);

std::tm local_time(std::time_t time);
std::tm universal_time(std::time_t time);

}  // namespace wick::os
