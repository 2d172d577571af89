#include "models/gguf.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "wick/error.h"

namespace wick::gguf {
namespace {

constexpr std::string_view kWindow = "attention.sliding_window";
constexpr std::string_view kPattern = "attention.sliding_window_pattern";

/// See UsualWindows::period.
std::vector<std::int64_t> periodic(std::int64_t layers, std::int64_t window, std::int64_t period) {
  std::vector<std::int64_t> windows(layers, window);
  for (std::int64_t i = period - 1; period > 0 && i < layers; i += period) windows[i] = 0;
  return windows;
}

/// The numbers in `stem`, if it has the form of `pattern`.
std::optional<std::vector<std::string_view>> match(std::string_view pattern,
                                                   std::string_view stem) {
  std::vector<std::string_view> numbers;
  for (const char c : pattern) {
    if (c == '#') {
      numbers.push_back(stem.substr(0, stem.find_first_not_of("0123456789")));
      if (numbers.back().empty()) return std::nullopt;
    } else if (!stem.starts_with(c)) {
      return std::nullopt;
    }
    stem.remove_prefix(c == '#' ? numbers.back().size() : 1);
  }
  return stem.empty() ? std::optional(numbers) : std::nullopt;
}

std::optional<std::string> translate(std::span<const Spelling> spellings, std::string_view name,
                                     std::string_view Spelling::* from,
                                     std::string_view Spelling::* to) {
  const std::size_t dot = std::min(name.rfind('.'), name.size());
  for (const Spelling& spelling : spellings) {
    const auto numbers = match(spelling.*from, name.substr(0, dot));
    if (!numbers) continue;
    std::string result(spelling.*to);
    for (const std::string_view number : *numbers) result.replace(result.find('#'), 1, number);
    return result.append(name.substr(dot));
  }
  return std::nullopt;
}

}  // namespace

void Description::integer(std::string_view key, std::int64_t value) {
  constexpr std::int64_t kMax = std::numeric_limits<std::uint32_t>::max();
  set(key, static_cast<std::uint32_t>(std::min(value, kMax)));
}

void Description::refuse(std::string_view feature) const {
  throw Error(
      fmt::format("{}: GGUF's {} architecture cannot express {}; run the model from its "
                  "safetensors, with --quant",
                  source, architecture, feature));
}

std::optional<std::string> path_of(std::span<const Spelling> spellings, std::string_view name) {
  return translate(spellings, name, &Spelling::name, &Spelling::path);
}

std::optional<std::string> name_of(std::span<const Spelling> spellings, std::string_view path) {
  return translate(spellings, path, &Spelling::path, &Spelling::name);
}

std::vector<std::int64_t> read_windows(const Config& keys, const UsualWindows& usual,
                                       std::int64_t layers) {
  const std::int64_t window =
      std::min(keys.integer(kWindow, {0, limits::kPositions.max}, usual.window), kMaxContext);
  if (!keys.is_list(kPattern)) {
    return periodic(layers, window, keys.integer(kPattern, {0, limits::kLayers.max}, usual.period));
  }
  std::vector<std::int64_t> windows = keys.integers(kPattern, {0, limits::kPositions.max});
  if (std::ssize(windows) != layers) {
    keys.refuse(kPattern, fmt::format("has {} entries for {} layers; convert the model again",
                                      windows.size(), layers));
  }
  for (std::int64_t& each : windows) each = each != 0 ? window : 0;
  return windows;
}

void write_windows(Description& out, const UsualWindows& usual,
                   const std::vector<std::int64_t>& windows) {
  const std::int64_t used = std::ranges::max(windows);
  // Where a window is implied, only a pattern can take it away.
  const std::int64_t window = used > 0 ? used : usual.window;
  if (window == 0) return;
  out.integer(kWindow, window);
  // llama.cpp has windows only in the architectures whose layers alternate.
  const bool alternates = usual.period > 1;
  if (!alternates) out.ignored_elsewhere.push_back(kWindow);

  const auto first_without = std::ranges::find(windows, 0);
  const std::int64_t period =
      first_without == windows.end() ? 0 : first_without - windows.begin() + 1;
  const auto fits = [&](std::int64_t each) {
    return windows == periodic(std::ssize(windows), window, each);
  };
  if (fits(usual.period)) return;
  if (fits(period)) return out.integer(kPattern, period);
  out.set(kPattern, std::vector<bool>(windows.begin(), windows.end()));
  if (alternates) out.ignored_elsewhere.push_back(kPattern);
}

}  // namespace wick::gguf
