#include "text/gguf/splitters.h"

#include <algorithm>
#include <iterator>
#include <string>

#include "core/fail.h"
#include "text/gguf/schema.h"

namespace wick::tokenization {
namespace {

using enum SplitStep::Kind;

// Each is spelled as in its model's tokenizer.json, which is how an export recognizes it.
constexpr std::string_view kLlama3 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekken =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kGpt4o =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kThreeDigits = "[0-9][0-9][0-9]";

std::vector<SplitStep> by_patterns(std::initializer_list<std::string_view> patterns) {
  std::vector<SplitStep> steps;
  for (const std::string_view pattern : patterns) steps.push_back({kPattern, pattern});
  steps.push_back({kToBytes});
  return steps;
}

std::vector<PreTokenizer> stages_of(const SplitStep& step) {
  using namespace pre_tokenizers;
  switch (step.kind) {
    case kPattern: return {split(Pattern::regex(step.pattern), Delimiter::kIsolated)};
    case kPunctuation: return {split_at_chars(is_punctuation, Delimiter::kContiguous)};
    case kDigits: return {split_at_chars(is_numeric, Delimiter::kContiguous)};
    case kEachDigit: return {split_at_chars(is_numeric, Delimiter::kIsolated)};
    default: return byte_level(false, step.kind == kWordsToBytes);
  }
}

}  // namespace

std::vector<PreTokenizer> Splitter::pre_tokenizers() const {
  std::vector<PreTokenizer> stages;
  for (const SplitStep& step : steps)
    std::ranges::move(stages_of(step), std::back_inserter(stages));
  return stages;
}

std::span<const Splitter> splitters() {
  static const std::vector<Splitter> kAll = {
      {.names = {"gpt-2", "phi-2"}, .steps = {{kWordsToBytes}}},
      {.names = {"olmo", "mpt"}, .steps = {{kWordsToBytes}}, .nfc = true},
      {.names = {"smollm", "starcoder", "refact"}, .steps = {{kEachDigit}, {kWordsToBytes}}},
      {.names = {"falcon"},
       .steps = {{kPunctuation}, {kWordsToBytes}, {kDigits}, {kPattern, kThreeDigits}}},
      {.names = {"llama-bpe", "llama3", "llama-v3"},
       .steps = by_patterns({kLlama3}),
       .ignore_merges = true,
       .add_bos = true},
      {.names = {"dbrx", "smaug-bpe"}, .steps = by_patterns({kLlama3})},
      {.names = {"qwen2", "deepseek-r1-qwen"}, .steps = by_patterns({kQwen2}), .nfc = true},
      {.names = {"qwen35"}, .steps = by_patterns({kQwen35}), .nfc = true},
      {.names = {"tekken", "pixtral"},
       .steps = by_patterns({kTekken}),
       .ignore_merges = true,
       .add_bos = true},
      {.names = {"gpt-4o"}, .steps = by_patterns({kGpt4o})},
      {.names = {kDefaultSplitter},
       .steps = by_patterns(
           {R"([\p{P}$+<=>^~|]+)", pre_tokenizers::kGpt2Pattern, R"(\p{N}+)", kThreeDigits})},
  };
  return kAll;
}

const Splitter& find_splitter(std::string_view name) {
  std::string known;
  for (const Splitter& splitter : splitters()) {
    for (const std::string_view candidate : splitter.names) {
      if (candidate == name) return splitter;
      known.append(known.empty() ? "" : ", ").append(candidate);
    }
  }
  fail(
      "{}: the pre-tokenizer {} is not supported; use the model's safetensors, or a file with one "
      "of {}",
      keys::kSplitter, quote(name), known);
}

}  // namespace wick::tokenization
