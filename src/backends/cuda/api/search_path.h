#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace wick::cuda {

/// Where NVIDIA's libraries are sought, in order: WICK_CUDA_LIBRARY_PATH, the environment that wick
/// is installed in, the system's loader, toolkits, and other environments of conda's and pip's. The
/// empty path stands for the loader.
std::vector<std::filesystem::path> search_folders();

/// What a folder holds under names that start with `prefix`, the last name first.
std::vector<std::filesystem::path> entries_starting_with(const std::filesystem::path& folder,
                                                         std::string_view prefix);

}  // namespace wick::cuda
