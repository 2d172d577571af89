#include "formats/inner_path.h"

#include <algorithm>

namespace wick {
namespace {

bool is_plain_name(std::string_view name) {
  const auto is_special = [](unsigned char c) {
    return c < 0x20 || c == 0x7F || c == '\\' || c == ':';
  };
  return !name.empty() && name != "." && name != ".." && std::ranges::none_of(name, is_special);
}

}  // namespace

bool is_inner_path(std::string_view name) {
  for (std::size_t slash = 0; (slash = name.find('/')) != std::string_view::npos;) {
    if (!is_plain_name(name.substr(0, slash))) return false;
    name.remove_prefix(slash + 1);
  }
  return is_plain_name(name);
}

}  // namespace wick
