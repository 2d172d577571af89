#pragma once

#include <fmt/core.h>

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

/// For each layer, `window` if it has one, or else 0. `slides(layer)` tells which do, unless
/// layer_types does.
std::vector<std::int64_t> read_layer_windows(const Config& json, std::int64_t layers,
                                             std::int64_t window, const auto& slides) {
  const std::vector<std::string> types = json.texts("layer_types");
  if (!types.empty() && std::ssize(types) != layers) {
    json.refuse("layer_types",
                fmt::format("has {} entries for {} layers; correct it", types.size(), layers));
  }
  std::vector<std::int64_t> windows(layers);
  for (std::int64_t i = 0; i < layers; ++i) {
    if (types.empty() ? slides(i) : types[i] == "sliding_attention") {
      windows[i] = window;
    } else if (!types.empty() && types[i] != "full_attention") {
      json.unsupported("layer_types", types[i], "full_attention or sliding_attention");
    }
  }
  return windows;
}

}  // namespace wick
