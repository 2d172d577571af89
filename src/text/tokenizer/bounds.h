#pragma once

#include <cstddef>
#include <cstdint>

// What a tokenizer may ask for. Each limit is far above real use; docs/tokenizers.md lists them.
namespace wick::tokenization {

inline constexpr std::int64_t kMaxTokens = 1 << 22;
inline constexpr std::size_t kMaxTokenBytes = 4096;
inline constexpr std::size_t kMaxVocabularyBytes = std::size_t{16} << 20;
inline constexpr std::size_t kMaxMerges = std::size_t{1} << 23;
/// For tokens that a file only counts, such as T5's sentinels.
inline constexpr std::int64_t kMaxReservedTokens = 1 << 16;
/// For the prefix that continues a word, and the suffix that ends one.
inline constexpr std::size_t kMaxAffixBytes = 24;
/// For normalizers, pre-tokenizers, decoders and a template's markers, each.
inline constexpr std::size_t kMaxStages = 64;

inline constexpr std::size_t kMaxPatternBytes = 16 << 10;
inline constexpr std::size_t kMaxPatternDepth = 32;
inline constexpr std::size_t kMaxPatternRepeat = 1000;
/// One call may spend kBaseMatchSteps on patterns, and kMatchStepsPerByte for each byte searched.
inline constexpr std::int64_t kBaseMatchSteps = 100'000'000;
inline constexpr std::int64_t kMatchStepsPerByte = 100;
inline constexpr std::size_t kMaxMatchStackBytes = std::size_t{256} << 20;

/// No stage may leave a text longer than kMaxGrowth times the input, plus kGrowthSlack bytes.
inline constexpr std::size_t kMaxGrowth = 32;
inline constexpr std::size_t kGrowthSlack = 256;
inline constexpr std::size_t kMaxTextBytes = std::size_t{1} << 30;

}  // namespace wick::tokenization
