#include "text/gguf/known_tokens.h"

#include <algorithm>
#include <array>
#include <span>

namespace wick::tokenization {
namespace {

constexpr auto kEndSpellings = std::to_array<std::string_view>(
    {"<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>",
     "<end_of_turn>", "<end_of_utterance>", "<eos>", "<EOT>", "_<EOT>", "[EOT]", "[EOS]",
     "<｜end▁of▁sentence｜>", "<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<turn|>",
     "<|tool_response>",
     // Code models write these after the file that they were asked for.
     "<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", "<|fim_repo|>", "<|repo_name|>",
     "<fim-repo>", "<REPO>", "<reponame>", "<|file_sep|>"});

/// They mark the parts of a text whose middle is to be filled in.
constexpr auto kInfillSpellings = std::to_array<std::string_view>(
    {"<|fim_prefix|>",  "<|fim_middle|>", "<|fim_suffix|>", "<fim-prefix>",    "<fim-middle>",
     "<fim-suffix>",    "<fim_prefix>",   "<fim_middle>",   "<fim_suffix>",    "<｜fim▁begin｜>",
     "<｜fim▁hole｜>",  "<｜fim▁end｜>",  "<PRE>",          "<MID>",           "<SUF>",
     "▁<PRE>",          "▁<MID>",         "▁<SUF>",         "<|code_prefix|>", "<|code_middle|>",
     "<|code_suffix|>", "<|prefix|>",     "<|middle|>",     "<|suffix|>"});

constexpr auto kGemma4Markers =
    std::to_array<std::string_view>({"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>",
                                     "<|tool_response>", "<tool_response|>", "<|\"|>"});

bool is_spelled_as(std::string_view token, std::span<const std::string_view> spellings) {
  // The last byte rules out nearly all of a vocabulary at once.
  return (token.ends_with('>') || token.ends_with(']')) &&
         std::ranges::find(spellings, token) != spellings.end();
}

}  // namespace

bool is_known_end_token(std::string_view token) { return is_spelled_as(token, kEndSpellings); }

bool is_known_control_token(std::string_view token) {
  return is_known_end_token(token) || is_spelled_as(token, kInfillSpellings) ||
         is_gemma4_marker(token);
}

bool is_gemma4_marker(std::string_view token) { return is_spelled_as(token, kGemma4Markers); }

}  // namespace wick::tokenization
