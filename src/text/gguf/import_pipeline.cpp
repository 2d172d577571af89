#include "text/gguf/import_pipeline.h"

#include <algorithm>

#include "core/fail.h"
#include "text/gguf/known_tokens.h"
#include "text/gguf/splitters.h"
#include "text/tokenizer/decoders.h"

namespace wick::tokenization {
namespace {

using gguf::Metadata;

/// The length of an array, which is checked before its elements are unpacked.
std::int64_t count_of(const Metadata& metadata, std::string_view key, std::int64_t limit) {
  const gguf::Value* value = metadata.find(key);
  if (value == nullptr) metadata.fail_missing(key);
  if (value->count > limit) {
    fail("{}: {} has {} entries, which is more than the limit of {}", metadata.source(), key,
         value->count, limit);
  }
  return value->count;
}

/// Whether there is an array with an entry for each token. A shorter one is an error.
bool has_column(const Metadata& metadata, std::string_view key) {
  if (!metadata.has(key)) return false;
  const std::int64_t entries = count_of(metadata, key, kMaxTokens);
  const std::int64_t tokens = count_of(metadata, keys::kTokens, kMaxTokens);
  if (entries < tokens) {
    fail("{} has {} entries for {} tokens; convert the model again", key, entries, tokens);
  }
  return true;
}

struct Tokens {
  Vocabulary vocabulary;
  std::vector<AddedToken> added;
};

/// `respell(token)` gives the model's spelling of an ordinary token.
template <typename Respell = std::identity>
Tokens read_tokens(const Metadata& metadata, Respell respell = {}) {
  using enum TokenType;
  const std::int64_t count = count_of(metadata, keys::kTokens, kMaxTokens);
  const std::vector<std::string_view> texts = metadata.texts(keys::kTokens);
  const std::vector<TokenType> types = token_types(metadata, texts);
  Tokens tokens;
  tokens.vocabulary.reserve(texts.size());
  for (std::int64_t id = 0; id < count; ++id) {
    const auto is = [&](TokenType type) { return types[id] == type; };
    if (is(kControl) || is(kUnknown) || is(kUserDefined)) {
      tokens.vocabulary.add(texts[id], id);
      tokens.added.push_back({.content = std::string(texts[id]), .special = !is(kUserDefined)});
    } else if (!is(kUnused)) {
      tokens.vocabulary.add(respell(texts[id]), id);
    }
  }
  return tokens;
}

TokenId require_role(const Metadata& metadata, const Role& role) {
  const TokenId id = find_role(metadata, role);
  if (id == kNone) {
    fail("each text is to get the {}, but {} names no token; convert the model again", role.name,
         role.key);
  }
  return id;
}

std::optional<std::string> unknown_token(const Metadata& metadata, const Vocabulary& vocabulary) {
  const TokenId id = find_role(metadata, kUnk);
  return vocabulary.contains(id) ? std::optional<std::string>(vocabulary.token(id)) : std::nullopt;
}

PostProcessor read_markers(const Metadata& metadata) {
  Markers markers;
  if (adds_bos(metadata)) markers.before = {require_role(metadata, kBos)};
  if (metadata.flag(keys::kAddEos).value_or(false)) markers.after = {require_role(metadata, kEos)};
  return PostProcessor::wrapping(markers);
}

/// Phi-3's markers take the white space after them, which its template counts on and no key says.
void restore_phi3_stripping(const Metadata& metadata, std::vector<AddedToken>& tokens) {
  std::string name(metadata.text("general.name").value_or(""));
  std::ranges::replace(name, 'P', 'p');
  const auto mentions = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  if (metadata.text("general.architecture") != "phi3" && !mentions("phi-3") && !mentions("phi3")) {
    return;
  }
  for (AddedToken& token : tokens) {
    const std::string& text = token.content;
    token.rstrip = text != "<unk>" && text != "<s>" && text != "<|endoftext|>";
  }
}

BpeOptions piece_options(const Metadata& metadata, const Vocabulary& vocabulary) {
  return {.unknown_token = unknown_token(metadata, vocabulary),
          .fuse_unknown = true,
          .byte_fallback = true};
}

/// The stages around a model that spells spaces as ▁, and other characters by their bytes.
Pipeline piece_pipeline(const Metadata& metadata, std::vector<AddedToken> added,
                        std::unique_ptr<Model> model) {
  const std::string marker(kSpaceMarker);
  return {.added_tokens = std::move(added),
          .normalizers = {normalizers::replace(Pattern::literal(" "), marker)},
          .model = std::move(model),
          .post_processor = read_markers(metadata),
          .decoders = {decoders::replace(Pattern::literal(marker), " "), decoders::byte_fallback(),
                       decoders::fuse()}};
}

Pipeline import_sentence_piece(const Metadata& metadata) {
  auto [vocabulary, added] = read_tokens(metadata);
  restore_phi3_stripping(metadata, added);
  std::vector<double> scores = has_column(metadata, keys::kScores)
                                   ? metadata.numbers(keys::kScores)
                                   : std::vector<double>(vocabulary.end_id());
  for (const AddedToken& token : added) {
    if (token.special) scores[vocabulary.find(token.content)] = kNeverMerged;
  }
  const BpeOptions options = piece_options(metadata, vocabulary);
  Pipeline pipeline = piece_pipeline(metadata, std::move(added),
                                     make_scored_bpe(std::move(vocabulary), scores, options));
  if (metadata.flag(keys::kAddSpacePrefix).value_or(true)) {
    pipeline.normalizers.push_back(normalizers::prepend(std::string(kSpaceMarker)));
    pipeline.decoders.push_back(decoders::strip(U' ', 1, 0));
  }
  return pipeline;
}

MergeList read_merges(const Metadata& metadata) {
  count_of(metadata, keys::kMerges, kMaxMerges);
  MergeList merges;
  for (const std::string_view merge : metadata.texts(keys::kMerges)) {
    const std::size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) {
      fail("{}: expected two tokens and a space between them, found {}", keys::kMerges,
           quote(merge));
    }
    merges.add(merge.substr(0, space), merge.substr(space + 1));
  }
  return merges;
}

Pipeline import_gemma4(const Metadata& metadata) {
  auto [vocabulary, added] = read_tokens(metadata);
  const BpeOptions options = piece_options(metadata, vocabulary);
  return piece_pipeline(metadata, std::move(added),
                        make_bpe(std::move(vocabulary), read_merges(metadata), options));
}

/// The scores with which the token of the lowest id is the first to be merged.
std::vector<double> scores_by_id(const Vocabulary& vocabulary, std::span<const AddedToken> added) {
  std::vector<double> scores(vocabulary.end_id());
  for (TokenId id = 0; id < vocabulary.end_id(); ++id) scores[id] = -static_cast<double>(id);
  for (const AddedToken& token : added) scores[vocabulary.find(token.content)] = kNeverMerged;
  return scores;
}

const Splitter& read_splitter(const Metadata& metadata) {
  const std::string_view name = metadata.text(keys::kSplitter).value_or("");
  if (!name.empty()) return find_splitter(name);
  warn("{}: has no {}, so text may be cut where the model does not expect it; convert it again",
       metadata.source(), keys::kSplitter);
  return find_splitter(kDefaultSplitter);
}

Pipeline import_byte_level(const Metadata& metadata) {
  const Splitter& splitter = read_splitter(metadata);
  auto [vocabulary, added] = read_tokens(metadata);
  const BpeOptions options{.ignore_merges = splitter.ignore_merges};
  std::unique_ptr<Model> model;
  if (splitter.merges_by_id) {
    const std::vector<double> scores = scores_by_id(vocabulary, added);
    model = make_scored_bpe(std::move(vocabulary), scores, options);
  } else {
    model = make_bpe(std::move(vocabulary), read_merges(metadata), options);
  }
  Pipeline pipeline{.added_tokens = std::move(added),
                    .pre_tokenizers = splitter.pre_tokenizers(),
                    .model = std::move(model),
                    .post_processor = read_markers(metadata),
                    .decoders = {decoders::byte_level()}};
  if (metadata.flag(keys::kNfc).value_or(splitter.nfc)) {
    pipeline.normalizers = {normalizers::unicode(normalizers::Form::kNfc)};
  }
  return pipeline;
}

/// GGUF marks the tokens that start a word, and WordPiece those that continue one.
std::string to_word_piece(std::string_view token) {
  if (token.starts_with(kSpaceMarker)) return std::string(token.substr(kSpaceMarker.size()));
  const bool is_reserved = token.starts_with('[') && token.ends_with(']');
  return std::string(is_reserved ? "" : kSubwordPrefix).append(token);
}

Pipeline import_word_piece(const Metadata& metadata) {
  auto [vocabulary, added] = read_tokens(metadata, to_word_piece);
  const WordPieceOptions options{.unknown_token =
                                     unknown_token(metadata, vocabulary).value_or("[UNK]")};
  const bool lowercase = metadata.flag(keys::kLowercase).value_or(true);
  const bool strip_accents = metadata.flag(keys::kStripAccents).value_or(lowercase);
  return {
      .added_tokens = std::move(added),
      .normalizers = normalizers::bert({.strip_accents = strip_accents, .lowercase = lowercase}),
      .pre_tokenizers = pre_tokenizers::bert(),
      .model = make_word_piece(std::move(vocabulary), options),
      .post_processor =
          PostProcessor::bert(require_role(metadata, metadata.has(kBos.key) ? kBos : kCls),
                              require_role(metadata, kSep)),
      .decoders = {decoders::word_piece(std::string(kSubwordPrefix), true)}};
}

}  // namespace

Pipeline import_pipeline(const Metadata& metadata) {
  const std::string_view kind = metadata.text(keys::kModel).value_or("");
  if (kind == kinds::kSentencePiece) return import_sentence_piece(metadata);
  if (kind == kinds::kByteLevel) return import_byte_level(metadata);
  if (kind == kinds::kGemma4) return import_gemma4(metadata);
  if (kind == kinds::kWordPiece) return import_word_piece(metadata);
  fail(
      "{}: the tokenizer {} is not supported; use the model's safetensors, or a file with {}, {}, "
      "{} "
      "or {}",
      keys::kModel, quote(kind), kinds::kSentencePiece, kinds::kByteLevel, kinds::kGemma4,
      kinds::kWordPiece);
}

bool adds_bos(const Metadata& metadata) {
  if (const std::optional<bool> stated = metadata.flag(keys::kAddBos)) return *stated;
  const std::optional<std::string_view> kind = metadata.text(keys::kModel);
  if (kind != kinds::kByteLevel) return kind == kinds::kSentencePiece || kind == kinds::kGemma4;
  const std::string_view splitter = metadata.text(keys::kSplitter).value_or("");
  return find_splitter(splitter.empty() ? kDefaultSplitter : splitter).add_bos;
}

std::vector<std::string_view> token_texts(const Metadata& metadata) {
  if (metadata.has(keys::kTokens)) count_of(metadata, keys::kTokens, kMaxTokens);
  return metadata.texts(keys::kTokens);
}

std::vector<TokenType> token_types(const Metadata& metadata,
                                   std::span<const std::string_view> texts) {
  if (texts.empty()) return {};
  const std::vector<std::int64_t> stored = has_column(metadata, keys::kTypes)
                                               ? metadata.integers(keys::kTypes)
                                               : std::vector<std::int64_t>();
  const TokenId end = find_role(metadata, kEos);
  std::vector<TokenType> types(texts.size(), TokenType::kNormal);
  for (TokenId id = 0; id < std::ssize(texts); ++id) {
    if (is_known_control_token(texts[id]) || (id == end && texts[id] == kAmbiguousEndToken)) {
      types[id] = TokenType::kControl;
    } else if (!stored.empty()) {
      types[id] = static_cast<TokenType>(stored[id]);
    }
  }
  return types;
}

TokenId find_role(const Metadata& metadata, const Role& role) {
  if (!metadata.has(keys::kTokens)) return kNone;
  const std::optional<std::string_view> kind = metadata.text(keys::kModel);
  const TokenId usual = kind == kinds::kSentencePiece ? role.in_sentence_piece
                        : kind == kinds::kWordPiece   ? role.in_word_piece
                                                      : kNone;
  const std::int64_t id = metadata.integer(role.key).value_or(usual);
  const bool exists = id >= 0 && id < count_of(metadata, keys::kTokens, kMaxTokens);
  return exists ? static_cast<TokenId>(id) : kNone;
}

}  // namespace wick::tokenization
