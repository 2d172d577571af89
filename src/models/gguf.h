#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "wick/config.h"
#include "wick/rope.h"
#include "wick/stored_tensor.h"

// What the families share of GGUF's conventions.
namespace wick::gguf {

/// A file, as a family reads it.
struct Contents {
  /// Names it in errors.
  std::string source;
  std::string architecture;
  /// Those under the architecture's name, without it.
  Config keys;
  const TensorMap& tensors;
};

/// A config, as a family writes it.
struct Description {
  /// The types that llama.cpp insists on.
  using Value = std::variant<bool, std::uint32_t, float, std::string, std::vector<bool>>;

  void set(std::string_view key, Value value) { keys.emplace_back(key, std::move(value)); }
  void integer(std::string_view key, std::int64_t value);
  void number(std::string_view key, double value) { set(key, static_cast<float>(value)); }
  /// Throws, for a model that has something which the architecture cannot express.
  [[noreturn]] void refuse(std::string_view feature) const;

  std::string source;
  std::string_view architecture;
  std::vector<std::pair<std::string, Value>> keys;
  /// The keys that were needed, and mean nothing to llama.cpp in this architecture.
  std::vector<std::string_view> ignored_elsewhere;
  /// Those that belong to the config.
  TensorMap tensors;
};

/// A tensor's name in GGUF and its path in a model, without ".weight" or ".bias". Each # stands for
/// a number. In a list, the first that fits is taken.
struct Spelling {
  std::string_view name, path;
};

std::optional<std::string> path_of(std::span<const Spelling> spellings, std::string_view name);
std::optional<std::string> name_of(std::span<const Spelling> spellings, std::string_view path);
/// Most families spell their tensors so.
std::span<const Spelling> llama_names();

/// GGUF has one size of window, and a pattern of the layers that have it: a period, or a flag for
/// each.
struct UsualWindows {
  /// Every layer but each `period`th has the window. 0 stands for all layers, and 1 for none.
  std::int64_t period = 0;
  /// For a file that states none.
  std::int64_t window = 0;
};

/// For each layer, how many tokens a query sees. 0 means all.
std::vector<std::int64_t> read_windows(const Config& keys, const UsualWindows& usual,
                                       std::int64_t layers);
void write_windows(Description& out, const UsualWindows& usual,
                   const std::vector<std::int64_t>& windows);

/// A rope lies partly in the keys and partly in tensors, of one factor for each pair. These say
/// whether rope_freqs, or rope_factors_short and rope_factors_long, may be among those.
struct RopeTensors {
  bool factors = false;
  bool long_factors = false;
};

Rope read_rope(const Contents& file, std::int64_t head_dim, std::int64_t context,
               std::optional<double> usual_theta);
void write_rope(Description& out, const Rope& rope, std::int64_t head_dim, RopeTensors allowed);
/// That of the layers with a window, where it differs from `rope`.
Rope read_window_rope(const Config& keys, const Rope& rope);
void write_window_rope(Description& out, const Rope& rope);
inline constexpr double kUsualTheta = 10000;

/// Whether no model reads a tensor as a weight: it belongs to the rope, or serves no text.
bool is_spare(std::string_view name);

}  // namespace wick::gguf
