#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

namespace wick {

using Json = nlohmann::json;
/// Keeps the order of keys. Lookups are linear, so it suits chats and not vocabularies.
using OrderedJson = nlohmann::ordered_json;

inline constexpr int kMaxJsonDepth = 128;
inline constexpr std::int64_t kMaxJsonFileBytes = std::int64_t{256} << 20;

/// Parses untrusted text, which may start with a byte-order mark. `source` names it in errors.
Json parse_json(std::string_view text, std::string_view source);
OrderedJson parse_ordered_json(std::string_view text, std::string_view source);
/// As `parse_json`, but a key that occurs twice in one object is an error.
Json parse_unambiguous_json(std::string_view text, std::string_view source);

/// Python writes NaN and the infinities as bare words. They are read as strings, so they pass in a
/// key that nobody reads.
Json read_json(const std::filesystem::path& path);

/// Throws if `content` is a Git LFS pointer rather than the file that it stands for.
void refuse_lfs_pointer(std::string_view content, std::string_view source);

}  // namespace wick
