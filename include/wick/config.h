#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wick/export.h"
#include "wick/ops.h"

namespace wick {

/// An object in a model's configuration file. Every value is checked as it is read, and a fault
/// names the file, the key, what was found and what was expected. A null counts as a key that is
/// left out.
class WICK_API Config {
 public:
  template <typename T>
  struct Range {
    T min, max;
  };
  static constexpr Range<std::int64_t> kAnySize{1, (std::int64_t{1} << 31) - 1};
  static constexpr Range<double> kAnyNumber{-1e38, 1e38};

  static Config open(const std::filesystem::path& path);
  /// For a file that holds a list of objects.
  static std::vector<Config> open_list(const std::filesystem::path& path);
  static Config parse(std::string_view json);

  bool has(std::string_view key) const;
  /// Whether the key is there, and null.
  bool is_null(std::string_view key) const;
  bool is_object(std::string_view key) const;
  bool is_list(std::string_view key) const;
  bool is_text(std::string_view key) const;
  /// Whether the key asks for nothing: it is left out, false, empty, or that number.
  bool is_neutral(std::string_view key, double number) const;
  /// The first of these keys that is there, or else the very first.
  std::string_view spelling(std::initializer_list<std::string_view> keys) const;

  // A key that is left out gives `fallback`, and is an error without one.

  std::int64_t integer(std::string_view key, Range<std::int64_t> range = kAnySize,
                       std::optional<std::int64_t> fallback = {}) const;
  double number(std::string_view key, Range<double> range = kAnyNumber,
                std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::string_view fallback) const;
  /// By transformers' name for it.
  Activation activation(std::string_view key, Activation fallback) const;

  // A key that is left out gives an empty list or object. A lone value counts as a list of one.

  std::vector<std::int64_t> integers(std::string_view key,
                                     Range<std::int64_t> range = kAnySize) const;
  std::vector<double> numbers(std::string_view key, Range<double> range = kAnyNumber) const;
  std::vector<std::string> texts(std::string_view key) const;
  Config object(std::string_view key) const;
  /// For lists in lists: as an object whose keys are "0", "1" and so on.
  Config list(std::string_view key) const;
  bool empty() const;
  std::vector<std::string> keys() const;
  /// The same object, as if it lacked a key.
  Config without(std::string_view key) const;

  /// Throws "<file>: <key> <complaint>".
  [[noreturn]] void refuse(std::string_view key, std::string_view complaint) const;
  /// Refuses a value by name, and asks for a model with one of the `choices`.
  [[noreturn]] void unsupported(std::string_view key, std::string_view value,
                                std::string_view choices) const;

 private:
  friend struct ConfigImpl;
  explicit Config(std::shared_ptr<const struct ConfigImpl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const ConfigImpl> impl_;
};

/// Rotary angles are computed in f32, which holds every position up to this one exactly.
inline constexpr std::int64_t kMaxContext = std::int64_t{1} << 24;

/// The ranges that the values in a config must lie in.
namespace limits {

using Integers = Config::Range<std::int64_t>;
using Numbers = Config::Range<double>;

inline constexpr Integers kVocabulary{1, 1 << 22};
inline constexpr Integers kWidth{1, 1 << 20};
inline constexpr Integers kLayers{1, 1024};
inline constexpr Integers kHeads{1, 1024};
inline constexpr Integers kHeadDim{2, 1024};
inline constexpr Integers kTaps{2, 64};
inline constexpr Integers kExperts{1, 1024};
inline constexpr Integers kActiveExperts{1, 32};
inline constexpr Integers kPositions{2, std::int64_t{1} << 40};
inline constexpr Numbers kTheta{1.001, 1e15};
inline constexpr Numbers kFactor{1e-6, 1e6};

}  // namespace limits
}  // namespace wick
