#pragma once

#include <array>
#include <string_view>

#include "text/tokenizer/vocabulary.h"
#include "wick/tokenizer.h"

// How a GGUF file spells a tokenizer.
namespace wick::tokenization {

namespace keys {
inline constexpr std::string_view kModel = "tokenizer.ggml.model";
inline constexpr std::string_view kSplitter = "tokenizer.ggml.pre";
inline constexpr std::string_view kTokens = "tokenizer.ggml.tokens";
inline constexpr std::string_view kTypes = "tokenizer.ggml.token_type";
inline constexpr std::string_view kScores = "tokenizer.ggml.scores";
inline constexpr std::string_view kMerges = "tokenizer.ggml.merges";
inline constexpr std::string_view kAddBos = "tokenizer.ggml.add_bos_token";
inline constexpr std::string_view kAddEos = "tokenizer.ggml.add_eos_token";
inline constexpr std::string_view kAddSep = "tokenizer.ggml.add_sep_token";
inline constexpr std::string_view kAddSpacePrefix = "tokenizer.ggml.add_space_prefix";
inline constexpr std::string_view kNfc = "tokenizer.ggml.normalizer.nfc";
inline constexpr std::string_view kLowercase = "tokenizer.ggml.normalizer.lowercase";
inline constexpr std::string_view kStripAccents = "tokenizer.ggml.normalizer.strip_accents";
inline constexpr std::string_view kEndOfTurn = "tokenizer.ggml.eot_token_id";
inline constexpr std::string_view kEndOfMessage = "tokenizer.ggml.eom_token_id";
/// A whole tokenizer.json.
inline constexpr std::string_view kOriginal = "tokenizer.huggingface.json";
/// The default template. The key of any other is this, a dot and its name.
inline constexpr std::string_view kTemplate = "tokenizer.chat_template";
inline constexpr std::string_view kTemplateNames = "tokenizer.chat_templates";
}  // namespace keys

/// The values of keys::kModel.
namespace kinds {
inline constexpr std::string_view kSentencePiece = "llama";
inline constexpr std::string_view kByteLevel = "gpt2";
/// SentencePiece's spelling, with a list of merges in place of scores.
inline constexpr std::string_view kGemma4 = "gemma4";
inline constexpr std::string_view kWordPiece = "bert";
inline constexpr std::string_view kAbsent = "none";
}  // namespace kinds

/// Stands for a space in SentencePiece, and starts a word in GGUF's spelling of WordPiece.
inline constexpr std::string_view kSpaceMarker = "▁";
inline constexpr std::string_view kSubwordPrefix = "##";

/// A special token's job: its name in tokenizer_config.json and in templates, and its id's key.
struct Role {
  std::string_view name;
  std::string_view key;
  /// The ids that these kinds of vocabulary mean when the key is absent.
  TokenId in_sentence_piece = kNone;
  TokenId in_word_piece = kNone;
};

inline constexpr Role kBos{"bos_token", "tokenizer.ggml.bos_token_id", 1};
inline constexpr Role kEos{"eos_token", "tokenizer.ggml.eos_token_id", 2};
inline constexpr Role kUnk{"unk_token", "tokenizer.ggml.unknown_token_id", 0, 100};
inline constexpr Role kPad{"pad_token", "tokenizer.ggml.padding_token_id"};
inline constexpr Role kCls{"cls_token", "tokenizer.ggml.cls_token_id", kNone, 101};
/// The key is misspelled in the format.
inline constexpr Role kSep{"sep_token", "tokenizer.ggml.seperator_token_id", kNone, 102};
inline constexpr Role kMask{"mask_token", "tokenizer.ggml.mask_token_id"};
inline constexpr std::array kRoles = {kBos, kEos, kUnk, kPad, kCls, kSep, kMask};

/// GGUF has no list of end tokens, but three keys that readers stop at.
inline constexpr std::array kEndKeys = {kEos.key, keys::kEndOfTurn, keys::kEndOfMessage};

}  // namespace wick::tokenization
