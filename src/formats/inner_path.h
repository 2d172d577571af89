#pragma once

#include <string_view>

namespace wick {

/// Whether an untrusted name, joined to a folder, names something inside it on every platform:
/// plain parts between single slashes, with no "." or "..", backslash, colon or control character.
bool is_inner_path(std::string_view name);

}  // namespace wick
