#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

// The environment variables that wick shares with huggingface_hub. Each is read only when it is
// needed, so that a bad token, say, does not stop an offline run.
namespace wick::hub {

/// An http or https URL, without a slash at its end.
std::string endpoint();
std::filesystem::path cache_folder();
bool use_symlinks();

/// The name of the variable that forbids using the network, if one does.
std::optional<std::string> offline_variable();

/// Safe to put in a header. Empty if there is none.
std::string token();

std::chrono::seconds metadata_timeout();
std::chrono::seconds download_timeout();

}  // namespace wick::hub
