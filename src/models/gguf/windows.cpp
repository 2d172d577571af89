#include "models/gguf/windows.h"

#include <algorithm>

#include "core/fail.h"

namespace wick::gguf {
namespace {

constexpr std::string_view kWindow = "attention.sliding_window";
constexpr std::string_view kPattern = "attention.sliding_window_pattern";

/// See Architecture::window_period.
std::vector<std::int64_t> periodic(std::int64_t layers, std::int64_t window, std::int64_t period) {
  std::vector<std::int64_t> windows(layers, window);
  for (std::int64_t i = period - 1; period > 0 && i < layers; i += period) windows[i] = 0;
  return windows;
}

}  // namespace

std::vector<std::int64_t> read_windows(const KeyReader& keys, const Architecture& architecture,
                                       std::int64_t layers) {
  const std::int64_t window = std::min(
      keys.integer(kWindow, {0, limits::kPositions.max}, architecture.window), kMaxContext);
  const Value* pattern = keys.metadata().find(keys[kPattern]);
  if (!pattern || !pattern->is_array) {
    return periodic(layers, window,
                    keys.integer(kPattern, {0, limits::kLayers.max}, architecture.window_period));
  }
  if (pattern->count != layers) {
    keys.refuse(kPattern, fmt::format("has {} entries for {} layers; convert the model again",
                                      pattern->count, layers));
  }
  std::vector<std::int64_t> windows = keys.metadata().integers(keys[kPattern]);
  for (std::int64_t& each : windows) each = each != 0 ? window : 0;
  return windows;
}

void write_windows(const KeyWriter& keys, const Architecture& architecture,
                   const std::vector<std::int64_t>& windows) {
  const std::int64_t used = std::ranges::max(windows);
  // Where a window is implied, only a pattern can take it away.
  const std::int64_t window = used > 0 ? used : architecture.window;
  if (window == 0) return;
  keys.integer(kWindow, window);
  // llama.cpp has windows only in the architectures whose layers alternate.
  const bool alternates = architecture.window_period > 1;
  if (!alternates) keys.warn_if_run_elsewhere(kWindow);

  const auto first_without = std::ranges::find(windows, 0);
  const std::int64_t period =
      first_without == windows.end() ? 0 : first_without - windows.begin() + 1;
  const auto fits = [&](std::int64_t each) {
    return windows == periodic(std::ssize(windows), window, each);
  };
  if (fits(architecture.window_period)) return;
  if (fits(period)) return keys.integer(kPattern, period);
  keys.set(kPattern, std::vector<bool>(windows.begin(), windows.end()));
  if (alternates) keys.warn_if_run_elsewhere(kPattern);
}

}  // namespace wick::gguf
