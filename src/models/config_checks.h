#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "wick/config.h"

// What the configs of several families say alike.
namespace wick {

/// The number of heads that a width is divided into.
inline std::int64_t read_heads(const Config& json, std::string_view key, std::int64_t width,
                               std::int64_t usual) {
  const std::int64_t heads = json.integer(key, limits::kHeads, usual);
  if (width % heads != 0 || width / heads > limits::kHeadDim.max) {
    json.refuse(key, fmt::format("is {}, which does not divide the width of {} into heads of at "
                                 "most {}; correct it",
                                 heads, width, limits::kHeadDim.max));
  }
  return heads;
}

/// For each layer, the index among `kinds` of what a list names. Empty if the key is left out.
inline std::vector<std::size_t> read_layer_kinds(const Config& json, std::string_view key,
                                                 std::int64_t layers,
                                                 std::initializer_list<std::string_view> kinds) {
  const std::vector<std::string> names = json.texts(key);
  if (!names.empty() && std::ssize(names) != layers)
    json.refuse(key, fmt::format("has {} entries for {} layers; correct it", names.size(), layers));
  std::vector<std::size_t> indices;
  for (const std::string& name : names) {
    indices.push_back(std::ranges::find(kinds, name) - kinds.begin());
    if (indices.back() == kinds.size())
      json.unsupported(key, name, fmt::format("{}", fmt::join(kinds, " or ")));
  }
  return indices;
}

/// For each layer, `window` if it has one, or else 0. `slides(layer)` tells which do, unless
/// layer_types does.
std::vector<std::int64_t> read_layer_windows(const Config& json, std::int64_t layers,
                                             std::int64_t window, const auto& slides) {
  const std::vector<std::size_t> kinds =
      read_layer_kinds(json, "layer_types", layers, {"full_attention", "sliding_attention"});
  std::vector<std::int64_t> windows(layers);
  for (std::int64_t i = 0; i < layers; ++i) {
    if (kinds.empty() ? slides(i) : kinds[i] == 1) windows[i] = window;
  }
  return windows;
}

}  // namespace wick
