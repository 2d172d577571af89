#include "ops/attention_variants.h"

#include <algorithm>
#include <array>

#include "core/fail.h"

namespace wick::test {
namespace {

using enum DType;
using enum AttentionVariant::Feature;

constexpr unsigned kPacked = kPackedQueries | kPackedKeys;
constexpr unsigned kWindow = kWindowLeft | kWindowRight;
/// What a decoder asks for.
constexpr unsigned kDecoder = kPackedQueries | kCausal;

// Dtype, dim, value dim, heads, kv heads, page size, features, layout.
constexpr auto kVariants = std::to_array<AttentionVariant>({
    // Fixed lengths.
    {f16, 64, 64, 2, 2, 0, 0},
    {bf16, 128, 128, 2, 2, 0, 0},
    {f32, 64, 64, 2, 2, 0, 0},
    {f16, 128, 128, 4, 2, 0, kCausal},
    {bf16, 64, 64, 4, 1, 0, kCausal | kLogSumExp},
    {f32, 128, 128, 4, 2, 0, kCausal | kLogSumExp},
    {f16, 8, 8, 3, 3, 0, kCausal | kScale},
    {bf16, 16, 16, 6, 2, 0, kWindow},
    {f16, 24, 24, 4, 4, 0, kAlibi | kLogSumExp},
    {bf16, 32, 32, 4, 2, 0, kCausal | kAlibi},
    {f16, 40, 40, 2, 2, 0, kBoolMask | kLogSumExp},
    {bf16, 56, 56, 4, 2, 0, kAddedMask},
    {f16, 72, 72, 2, 1, 0, kF32Mask | kCausal},
    {bf16, 80, 80, 2, 2, 0, kKeyLengths},
    {f16, 96, 96, 4, 2, 0, kKeyLengths | kCausal | kSinks | kLogSumExp},
    {bf16, 160, 160, 2, 1, 0, kWindowRight | kSoftcap},
    {f16, 256, 256, 2, 1, 0, kCausal | kSoftcap | kWindowLeft},
    {bf16, 256, 256, 2, 2, 0, kLogSumExp},
    {bf16, 192, 128, 2, 2, 0, kCausal},
    {f16, 512, 512, 2, 1, 0, kCausal},
    {f32, 40, 40, 4, 2, 0, kKeyLengths | kBoolMask | kWindow | kSinks},
    // Strided inputs.
    {f16, 64, 64, 4, 2, 0, kCausal, Layout::heads_first},
    {bf16, 128, 128, 2, 2, 0, kPacked | kCausal, Layout::padded_rows},
    {bf16, 64, 64, 4, 2, 16, kDecoder, Layout::heads_first},
    {f16, 64, 64, 2, 1, 0, kKeyLengths, Layout::misaligned},
    {bf16, 32, 32, 2, 2, 0, kCausal, Layout::odd_rows},
    {f16, 48, 48, 2, 2, 0, 0, Layout::stepped},
    {f32, 32, 32, 4, 2, 8, kDecoder, Layout::odd_rows},
    // Packed.
    {f16, 64, 64, 2, 2, 0, kPacked},
    {bf16, 128, 128, 4, 1, 0, kPacked | kCausal | kLogSumExp},
    {f32, 96, 96, 4, 2, 0, kPacked | kCausal | kSoftcap | kAlibi},
    {f16, 104, 104, 2, 2, 0, kPacked | kWindow | kLogSumExp},
    {bf16, 64, 64, 8, 1, 0, kPacked | kCausal | kWindowLeft | kSinks},
    {f16, 32, 32, 3, 1, 0, kPacked | kKeyLengths | kAlibi},
    {bf16, 48, 48, 2, 2, 0, kPacked | kBoolMask},
    {f16, 192, 128, 2, 1, 0, kPacked | kCausal | kScale},
    {bf16, 224, 224, 2, 1, 0, kPackedQueries | kKeyLengths | kCausal},
    {f16, 120, 120, 2, 2, 0, kPackedKeys | kAddedMask},
    {f32, 256, 256, 2, 1, 0, kPacked | kF32Mask | kLogSumExp},
    // Paged.
    {bf16, 128, 128, 4, 1, 16, kDecoder},
    {f16, 128, 128, 2, 2, 16, kDecoder | kTransposedTable},
    {bf16, 64, 64, 9, 3, 32, kDecoder | kTransposedTable},
    {f32, 64, 64, 9, 3, 16, kDecoder | kTransposedTable},
    {f16, 64, 64, 8, 1, 64, kDecoder | kWindowLeft},
    {bf16, 128, 128, 7, 1, 256, kDecoder | kLogSumExp},
    {f16, 32, 32, 32, 1, 128, kDecoder},
    {bf16, 16, 16, 20, 1, 8, kCausal | kSinks},
    {f16, 64, 64, 4, 2, 1, kDecoder | kLogSumExp},
    {bf16, 80, 80, 2, 2, 2, kCausal | kAlibi},
    {f16, 112, 112, 4, 2, 4, kPackedQueries | kWindow | kTransposedTable},
    {bf16, 64, 64, 8, 2, 16, kDecoder | kWindowLeft | kSinks | kLogSumExp},
    {bf16, 256, 256, 2, 1, 32, kDecoder | kSoftcap | kWindowLeft | kScale},
    {f16, 176, 176, 2, 2, 64, 0},
    {bf16, 88, 88, 4, 2, 8, kBoolMask | kCausal},
    {f16, 64, 512, 2, 1, 64, kDecoder | kSoftcap},
    {bf16, 64, 512, 2, 1, 16, kCausal | kLogSumExp},
    {bf16, 192, 128, 2, 2, 128, kDecoder},
    {bf16, 512, 512, 2, 1, 32, kDecoder},
    {bf16, 576, 512, 16, 1, 64, kDecoder},
    {f32, 192, 128, 4, 2, 1, kCausal | kWindowLeft | kSinks | kLogSumExp},
    {f32, 512, 512, 2, 1, 256, kDecoder},
    {f16, 128, 128, 4, 2, 32,
     kPackedQueries | kWindow | kScale | kSoftcap | kAlibi | kSinks | kF32Mask | kLogSumExp},
    // Biased by distance.
    {bf16, 64, 64, 2, 2, 0, kPacked | kRelativeBias},
    {bf16, 64, 64, 4, 2, 64, kDecoder | kRelativeBias},
    {f32, 64, 64, 2, 2, 64, kDecoder | kRelativeBias},
    // FP8.
    {f8_e4m3, 64, 64, 2, 2, 0, 0},
    {f8_e4m3, 128, 128, 4, 2, 0, kDescales | kLogSumExp},
    {f8_e4m3, 128, 128, 2, 2, 0, kCausal | kDescales, Layout::heads_first},
    {f8_e4m3, 256, 256, 2, 1, 0, kCausal | kDescales},
    {f8_e4m3, 48, 48, 4, 2, 0, kKeyLengths | kAddedMask | kDescales},
    {f8_e4m3, 64, 64, 4, 2, 0, kPacked | kWindow | kAlibi | kSinks | kDescales | kLogSumExp},
    {f8_e4m3, 128, 128, 4, 1, 0, kPacked | kCausal | kDescales},
    {f8_e4m3, 256, 256, 2, 2, 0, kPacked | kKeyLengths | kScale},
    {f8_e4m3, 64, 64, 8, 2, 64, kDecoder | kTransposedTable | kDescales},
    {f8_e4m3, 128, 128, 4, 2, 64, kDecoder | kDescales},
    {f8_e4m3, 256, 256, 2, 1, 64, kDecoder | kWindowLeft | kDescales},
    {f8_e4m3, 128, 128, 8, 2, 64, kDecoder | kSoftcap | kDescales | kSplit | kLogSumExp},
    {f8_e4m3, 48, 48, 32, 2, 0, kManyRows | kSoftcap, Layout::heads_first},
    {f8_e4m3, 128, 128, 16, 1, 0, kManyRows | kCausal | kDescales},
    {f8_e4m3, 256, 256, 16, 1, 0, kManyRows | kDescales},
});

constexpr auto kBackwardVariants = std::to_array<AttentionVariant>({
    // Fixed lengths.
    {f16, 64, 64, 2, 2, 0, 0},
    {bf16, 64, 64, 4, 2, 0, kCausal},
    {bf16, 128, 128, 2, 2, 0, 0},
    {bf16, 128, 128, 2, 2, 0, kCausal, Layout::heads_first},
    {f16, 128, 128, 4, 1, 0, kCausal | kWindowLeft},
    {bf16, 256, 256, 1, 1, 0, 0},
    {bf16, 256, 256, 2, 1, 0, kCausal},
    {f16, 256, 256, 2, 1, 0, kWindow | kSoftcap},
    {f16, 32, 32, 6, 2, 0, kCausal | kAlibi | kScale},
    {bf16, 40, 40, 2, 2, 0, kBoolMask},
    {f16, 80, 80, 2, 1, 0, kKeyLengths | kAddedMask},
    {bf16, 96, 96, 4, 2, 0, kKeyLengths | kCausal | kSinks, Layout::padded_rows},
    {f16, 160, 160, 2, 2, 0, kWindowRight | kF32Mask},
    {bf16, 192, 128, 2, 2, 0, kCausal},
    {f32, 64, 64, 4, 2, 0, kCausal},
    {f32, 40, 40, 2, 1, 0, kKeyLengths | kWindow | kBoolMask | kSinks},
    // Packed.
    {f16, 64, 64, 2, 2, 0, kPacked},
    {bf16, 128, 128, 4, 2, 0, kPacked | kCausal},
    {bf16, 32, 32, 8, 1, 0, kPacked | kKeyLengths | kWindow},
    {f16, 96, 96, 2, 1, 0, kPacked | kCausal | kSoftcap | kAlibi},
    {f16, 192, 128, 2, 1, 0, kPacked | kScale},
    {bf16, 160, 160, 2, 1, 0, kPackedQueries | kKeyLengths | kCausal | kWindowLeft},
    {bf16, 80, 80, 2, 2, 0, kPackedKeys | kSoftcap | kSinks},
    {bf16, 64, 64, 2, 2, 0, kPacked | kRelativeBias},
    {f32, 256, 256, 2, 1, 0, kPacked | kCausal | kSoftcap | kAlibi},
});

}  // namespace

std::string AttentionVariant::name() const {
  // In the order of the features' bits.
  constexpr std::array kWords = {
      "packed_queries", "packed_keys",  "key_lengths", "transposed_table", "causal",
      "window_left",    "window_right", "scale",       "softcap",          "alibi",
      "sinks",          "bool_mask",    "added_mask",  "f32_mask",         "lse",
      "descales",       "split",        "many_rows",   "relative_bias"};
  std::string text = fmt::format("{}_dim{}", dtype, dim);
  if (value_dim != dim) text += fmt::format("v{}", value_dim);
  text += fmt::format("_heads{}on{}", heads, kv_heads);
  if (page_size > 0) text += fmt::format("_page{}", page_size);
  for (std::size_t bit = 0; bit < kWords.size(); ++bit) {
    if (has(1U << bit)) text += fmt::format("_{}", kWords[bit]);
  }
  if (layout != Layout::contiguous) text += fmt::format("_{}", to_string(layout));
  std::ranges::replace(text, ' ', '_');
  return text;
}

std::span<const AttentionVariant> attention_variants() { return kVariants; }
std::span<const AttentionVariant> attention_backward_variants() { return kBackwardVariants; }

}  // namespace wick::test
