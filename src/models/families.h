#pragma once

#include <string_view>

#include "models/decoder_config.h"

namespace wick {

/// The ranges that a config's values must lie in.
namespace limits {

using Integers = Config::Range<std::int64_t>;
using Numbers = Config::Range<double>;

inline constexpr Integers kVocabulary{1, 1 << 22};
inline constexpr Integers kWidth{1, 1 << 20};
inline constexpr Integers kLayers{1, 1024};
inline constexpr Integers kHeads{1, 1024};
inline constexpr Integers kHeadDim{2, 1024};
inline constexpr Integers kExperts{1, ExpertsArgs::kMaxExperts};
inline constexpr Integers kPositions{2, std::int64_t{1} << 40};
inline constexpr Numbers kTheta{1.001, 1e15};
inline constexpr Numbers kFactor{1e-6, 1e6};

}  // namespace limits

/// One of transformers' model types.
struct Family {
  /// Refuses by name a config of any other type or task.
  static const Family& of(const Config& json);

  std::string_view model_type;
  std::string_view architecture;
  /// What all of its models share, and transformers' defaults.
  DecoderConfig (*preset)();
  /// Reads the keys that are its own, after those that all families have.
  void (*read)(const Config& json, DecoderConfig& config);
};

/// Sends Whisper to the commands that run it.
void refuse_speech_model(const Config& json);

}  // namespace wick
