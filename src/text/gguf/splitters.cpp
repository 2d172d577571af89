#include "text/gguf/splitters.h"

#include <algorithm>
#include <iterator>

#include "core/fail.h"
#include "text/gguf/schema.h"

namespace wick::tokenization {
namespace {

using enum SplitStep::Kind;
using pre_tokenizers::kGpt2Pattern;
using pre_tokenizers::kKimiPattern;
using pre_tokenizers::kLlama3Pattern;
using pre_tokenizers::kQwen2Pattern;

// These are spelled as in their models' tokenizer.json, which is how an export recognizes them.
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
constexpr std::string_view kUpToThreeDigits = R"(\p{N}{1,3})";
constexpr std::string_view kBloom = R"( ?[^(\s|.,!?…。，、।۔،)]+)";
constexpr std::string_view kDeepSeekScripts = "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+";
constexpr std::string_view kDeepSeekPunctuation =
    "\\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+";
/// Most letters that have a case.
constexpr std::string_view kDeepSeekLetters =
    "\\s?[A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293"
    "\u0295-\u02AF\u0370-\u0373\u0376\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C"
    "\u038E-\u03A1\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5"
    "\u13F8-\u13FD\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77\u1D79-\u1D9A\u1E00-\u1F15"
    "\u1F18-\u1F1D\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D\u1F5F-\u1F7D"
    "\u1F80-\u1FB4\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB"
    "\u1FE0-\u1FEC\u1FF2-\u1FF4\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124"
    "\u2126\u2128\u212A-\u212D\u212F-\u2134\u2139\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184"
    "\u2C00-\u2C7B\u2C7E-\u2CE4\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D\uA680-\uA69B\uA722-\uA76F"
    "\uA771-\uA787\uA78B-\uA78E\uAB70-\uABBF\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A\uFF41-\uFF5A"
    "\U00010400-\U0001044F\U000104B0-\U000104D3\U000104D8-\U000104FB\U00010C80-\U00010CB2"
    "\U00010CC0-\U00010CF2\U000118A0-\U000118DF\U0001E900-\U0001E943]+";
constexpr std::string_view kHanAndKana = "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+";
constexpr std::string_view kDeepSeek3 =
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+)"
    "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+"
    R"(|\s+(?!\S)|\s+)";
constexpr std::string_view kSeedCoder =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1})"
    R"(| ?[^\s\p{L}\p{N}\r\n]+|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kBailing = R"('(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N})"
                                      R"(| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+)";
constexpr std::string_view kMiniCpm5 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}+)"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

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
      {.names = {"gpt-2", "phi-2", "a.x-4.0", "exaone4", "gigachat", "granite-docling", "jais",
                 "jina-de", "jina-es", "jina-v1-en", "jina-v2-code", "jina-v2-de", "jina-v2-es",
                 "mellum", "modern-bert", "roberta-bpe", "trillion"},
       .steps = {{kWordsToBytes}}},
      {.names = {"olmo", "mpt"}, .steps = {{kWordsToBytes}}, .nfc = true},
      {.names = {"smollm", "starcoder", "refact", "codeshell", "command-r", "exaone", "mellum2",
                 "minerva-7b"},
       .steps = {{kEachDigit}, {kWordsToBytes}}},
      {.names = {"falcon"},
       .steps = {{kPunctuation}, {kWordsToBytes}, {kDigits}, {kPattern, kThreeDigits}}},
      {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "jina-v5-nano", "lfm2",
                 "midm-2.0"},
       .steps = by_patterns({kLlama3Pattern}),
       .ignore_merges = true,
       .add_bos = true},
      // SmolLM3 is "smaug-bpe": Llama 3's tokenizer without the start token.
      {.names = {"glm4", "glm5", "smaug-bpe"},
       .steps = by_patterns({kLlama3Pattern}),
       .ignore_merges = true},
      {.names = {"dbrx", "chatglm-bpe"}, .steps = by_patterns({kLlama3Pattern})},
      {.names = {"qwen2", "deepseek-r1-qwen", "f2llmv2"},
       .steps = by_patterns({kQwen2Pattern}),
       .nfc = true},
      {.names = {"stablelm2", "grok-2", "hunyuan", "kormo", "megrez", "solar-open"},
       .steps = by_patterns({kQwen2Pattern})},
      {.names = {"qwen35"}, .steps = by_patterns({kQwen35}), .nfc = true},
      {.names = {"tekken", "pixtral"},
       .steps = by_patterns({kTekken}),
       .ignore_merges = true,
       .add_bos = true},
      {.names = {"gpt-4o", "kanana2", "llama4", "minimax-m2", "talkie"},
       .steps = by_patterns({kGpt4o})},
      {.names = {"kimi-k2"},
       .steps = by_patterns({kKimiPattern}),
       .ignore_merges = true,
       .merges_by_id = true},
      {.names = {"deepseek-llm"},
       .steps = {{kPattern, "[\r\n]"},
                 {kPattern, kDeepSeekLetters},
                 {kPattern, kDeepSeekPunctuation},
                 {kPattern, R"(\s+$)"},
                 {kPattern, kDeepSeekScripts},
                 {kEachDigit},
                 {kToBytes}}},
      {.names = {"deepseek-coder"},
       .steps = {{kPattern, "[\r\n]"},
                 {kPattern, R"(\s?\p{L}+)"},
                 {kPattern, R"(\s?\p{P}+)"},
                 {kPattern, kDeepSeekScripts},
                 {kEachDigit},
                 {kToBytes}}},
      {.names = {"deepseek-v3", "hunyuan-dense", "joyai-llm"},
       .steps = by_patterns({kUpToThreeDigits, kHanAndKana, kDeepSeek3})},
      {.names = {"bloom", "gpt3-finnish", "poro-chat"}, .steps = by_patterns({kBloom})},
      {.names = {"viking"}, .steps = {{kPattern, kBloom}, {kEachDigit}, {kToBytes}}},
      {.names = {"seed-coder"}, .steps = by_patterns({kSeedCoder})},
      {.names = {"bailingmoe", "bailingmoe2", "llada-moe"}, .steps = by_patterns({kBailing})},
      {.names = {"minicpm5"},
       .steps = by_patterns({kUpToThreeDigits, kMiniCpm5}),
       .ignore_merges = true},
      {.names = {kDefaultSplitter},
       .steps = by_patterns({R"([\p{P}$+<=>^~|]+)", kGpt2Pattern, R"(\p{N}+)", kThreeDigits})},
  };
  return kAll;
}

const Splitter& find_splitter(std::string_view name) {
  for (const Splitter& splitter : splitters()) {
    if (std::ranges::find(splitter.names, name) != splitter.names.end()) return splitter;
  }
  fail("{}: the pre-tokenizer {} is not supported; use the model's safetensors", keys::kSplitter,
       quote(name));
}

}  // namespace wick::tokenization
