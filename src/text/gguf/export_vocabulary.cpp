#include "text/gguf/export_vocabulary.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/fail.h"
#include "text/gguf/known_tokens.h"
#include "text/gguf/schema.h"
#include "text/gguf/splitters.h"
#include "text/tokenizer/read_pipeline.h"

namespace wick::tokenization {
namespace {

using gguf::Metadata;

/// The parts of a tokenizer.json that decide its kind.
struct Stages {
  explicit Stages(const Field& root)
      : model(root["model"]),
        normalizers(flatten(root["normalizer"], "normalizers")),
        pre_tokenizers(flatten(root["pre_tokenizer"], "pretokenizers")) {}

  Field model;
  std::vector<Field> normalizers;
  std::vector<Field> pre_tokenizers;
};

bool is(const Field& stage, std::string_view type) { return stage["type"].string() == type; }

[[noreturn]] void refuse(const Field& field, std::string_view what) {
  field.refuse(
      fmt::format("GGUF cannot express {}; use --quant to quantize while loading instead", what));
}

[[noreturn]] void refuse_stage(const Field& stage) {
  refuse(stage, fmt::format("this {} here", quote(stage["type"].string())));
}

/// A token and its type for each row of the embedding.
struct Table {
  Table(const Original& original, std::int64_t rows)
      : tokens(rows), types(rows, TokenType::kUnused) {
    original.document.vocabulary.for_each([&](std::string_view token, TokenId id) {
      if (original.tokenizer.token_to_id(token) == id) set(id, token, TokenType::kNormal);
    });
    for (const AddedToken& token : original.document.added_tokens) {
      const std::optional<TokenId> id = original.tokenizer.token_to_id(token.content);
      if (id)
        set(*id, token.content, token.special ? TokenType::kControl : TokenType::kUserDefined);
    }
    for (std::int64_t id = 0; id < rows; ++id) {
      if (types[id] != TokenType::kUnused) continue;
      tokens[id] = fmt::format("[PAD{}]", id);
      // llama.cpp aborts at two tokens that are spelled alike.
      while (original.tokenizer.token_to_id(tokens[id])) tokens[id].insert(1, "_");
    }
  }

  void set(TokenId id, std::string_view token, TokenType type) {
    if (id >= std::ssize(tokens)) return;
    tokens[id] = token;
    types[id] = type;
  }

  std::vector<std::string> tokens;
  std::vector<TokenType> types;
};

void add_unknown(Metadata& metadata, const Field& model, const Original& original) {
  if (!model["unk_token"]) return;
  if (const std::optional<TokenId> id =
          original.tokenizer.token_to_id(model["unk_token"].string())) {
    metadata.set(kUnk.key, static_cast<std::uint32_t>(*id));
  }
}

SplitStep read_step(const Field& stage) {
  using enum SplitStep::Kind;
  if (is(stage, "ByteLevel") && !stage["add_prefix_space"].boolean_or(true)) {
    return {stage["use_regex"].boolean_or(true) ? kWordsToBytes : kToBytes};
  }
  if (is(stage, "Digits"))
    return {stage["individual_digits"].boolean_or(false) ? kEachDigit : kDigits};
  const std::string behavior = stage["behavior"].string_or("");
  if (is(stage, "Punctuation") && behavior == "Contiguous") return {kPunctuation};
  // Keeping only the matches is the same as isolating them, where they cover every text.
  if (is(stage, "Split") && stage["pattern"]["Regex"] &&
      (behavior == "Isolated" || (behavior == "Removed" && stage["invert"].boolean_or(false)))) {
    return {kPattern, stage["pattern"]["Regex"].string()};
  }
  refuse_stage(stage);
}

/// Of the splitters with these steps, the one that agrees most with the other settings.
const Splitter& recognize_splitter(const Stages& stages, bool nfc) {
  std::vector<SplitStep> steps(stages.pre_tokenizers.size());
  std::ranges::transform(stages.pre_tokenizers, steps.begin(), read_step);
  const bool ignore_merges = stages.model["ignore_merges"].boolean_or(false);
  const Splitter& best = *std::ranges::max_element(splitters(), {}, [&](const Splitter& splitter) {
    return std::array{splitter.steps == steps, splitter.ignore_merges == ignore_merges,
                      splitter.nfc == nfc};
  });
  if (best.steps == steps) return best;
  const auto step = std::ranges::find(steps, SplitStep::Kind::kPattern, &SplitStep::kind);
  if (step == steps.end()) refuse(stages.pre_tokenizers.front(), "this sequence of stages");
  refuse(stages.pre_tokenizers[step - steps.begin()],
         fmt::format("splitting by {}", quote(step->pattern)));
}

void add_merges(Metadata& metadata, const MergeList& merges) {
  std::vector<std::string> pairs(merges.size());
  for (std::size_t rank = 0; rank < merges.size(); ++rank) {
    pairs[rank] = fmt::format("{} {}", merges.left(rank), merges.right(rank));
  }
  metadata.set(keys::kMerges, pairs);
}

void export_byte_level(Metadata& metadata, const Stages& stages, const MergeList& merges) {
  for (const Field& stage : stages.normalizers) {
    if (!is(stage, "NFC")) refuse_stage(stage);
  }
  const bool nfc = !stages.normalizers.empty();
  metadata.set(keys::kModel, kinds::kByteLevel);
  metadata.set(keys::kSplitter, recognize_splitter(stages, nfc).names.front());
  metadata.set(keys::kNfc, nfc);
  add_merges(metadata, merges);
}

/// Whether a text gets a space in front. Refuses all but the ways of marking spaces.
bool read_space_prefix(const Stages& stages) {
  bool marks = false;
  bool prefixes = false;
  const auto seeks_space = [](const Field& stage, std::string_view type) {
    return is(stage, type) && stage["pattern"]["String"].string_or("") == " ";
  };
  for (const Field& stage : stages.normalizers) {
    if (is(stage, "Prepend") && stage["prepend"].string() == kSpaceMarker) {
      prefixes = true;
    } else if (seeks_space(stage, "Replace") && stage["content"].string() == kSpaceMarker) {
      marks = true;
    } else {
      refuse_stage(stage);
    }
  }
  for (const Field& stage : stages.pre_tokenizers) {
    if (marks && seeks_space(stage, "Split")) continue;  // Gemma's, which finds no space left.
    if (!is(stage, "Metaspace") || stage["replacement"].string() != kSpaceMarker)
      refuse_stage(stage);
    marks = true;
    prefixes |= read_metaspace(stage).prepend_scheme != PrependScheme::kNever;
  }
  if (!marks) refuse(stages.model, "a BPE that neither is byte-level nor marks spaces with ▁");
  return prefixes;
}

std::vector<float> scores_of(const Document& document, std::size_t rows) {
  const MergeList& merges = document.merges;
  std::vector<float> scores(rows, -static_cast<float>(merges.size() + 1));
  if (document.merges_by_score) {
    std::ranges::transform(document.scores, scores.begin(), [](double score) {
      return score == kNeverMerged ? std::numeric_limits<float>::lowest()
                                   : static_cast<float>(score);
    });
    return scores;
  }
  // A token scores by the first merge that makes it.
  for (std::size_t rank = merges.size(); rank-- > 0;) {
    scores[document.vocabulary.find(merges.joined(rank))] = -static_cast<float>(rank + 1);
  }
  return scores;
}

void export_gemma4(Metadata& metadata, const Document& document, Table& table) {
  metadata.set(keys::kModel, kinds::kGemma4);
  add_merges(metadata, document.merges);
  for (std::size_t id = 0; id < table.tokens.size(); ++id) {
    if (is_gemma4_marker(table.tokens[id])) table.types[id] = TokenType::kUserDefined;
  }
}

void export_sentence_piece(Metadata& metadata, const Stages& stages, const Document& document,
                           Table& table) {
  const bool prefixes = read_space_prefix(stages);
  metadata.set(keys::kAddSpacePrefix, prefixes);

  std::string all_bytes(256, '\0');
  for (std::size_t i = 0; i < all_bytes.size(); ++i) all_bytes[i] = static_cast<char>(i);
  std::vector<TokenId> byte_ids;
  const bool falls_back = stages.model["byte_fallback"].boolean_or(false);
  if (!ByteTokens(document.vocabulary, falls_back).spell(all_bytes, byte_ids)) {
    refuse(stages.model, "a SentencePiece BPE without byte_fallback and all its 256 tokens");
  }
  for (const TokenId id : byte_ids) table.types[id] = TokenType::kByte;

  // llama.cpp prints an added token as it is spelled, which would turn Gemma's indents into ▁▁.
  for (std::size_t id = 0; id < table.tokens.size(); ++id) {
    const bool has_space = table.tokens[id].find(kSpaceMarker) != std::string::npos;
    if (has_space && table.types[id] == TokenType::kUserDefined)
      table.types[id] = TokenType::kNormal;
  }

  // Gemma 4's stages are those of its predecessors, so only its tokens tell it apart.
  if (!prefixes && std::ranges::any_of(table.tokens, is_gemma4_marker)) {
    return export_gemma4(metadata, document, table);
  }
  metadata.set(keys::kModel, kinds::kSentencePiece);
  metadata.set(keys::kSplitter, kDefaultSplitter);
  metadata.set(keys::kScores, scores_of(document, table.tokens.size()));
}

void export_bpe(Metadata& metadata, const Stages& stages, const Document& document, Table& table) {
  for (const std::string_view affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!stages.model[affix].string_or("").empty()) refuse(stages.model[affix], "it");
  }
  const auto is_byte_level = [](const Field& stage) { return is(stage, "ByteLevel"); };
  if (std::ranges::any_of(stages.pre_tokenizers, is_byte_level)) {
    export_byte_level(metadata, stages, document.merges);
  } else {
    export_sentence_piece(metadata, stages, document, table);
  }
}

const Field& only_stage(const Field& model, const std::vector<Field>& stages,
                        std::string_view type) {
  if (stages.empty()) refuse(model, fmt::format("WordPiece without a {}", type));
  if (stages.size() > 1 || !is(stages.back(), type)) refuse_stage(stages.back());
  return stages.front();
}

void export_word_piece(Metadata& metadata, const Stages& stages, Table& table) {
  only_stage(stages.model, stages.pre_tokenizers, "BertPreTokenizer");
  const Field& normalizer = only_stage(stages.model, stages.normalizers, "BertNormalizer");
  for (const std::string_view option : {"clean_text", "handle_chinese_chars"}) {
    if (!normalizer[option].boolean_or(true)) refuse(normalizer[option], "turning it off");
  }
  const Field prefix = stages.model["continuing_subword_prefix"];
  if (prefix.string_or(kSubwordPrefix) != kSubwordPrefix) refuse(prefix, "any but ##");
  const bool lowercase = normalizer["lowercase"].boolean_or(true);
  metadata.set(keys::kModel, kinds::kWordPiece);
  metadata.set(keys::kLowercase, lowercase);
  metadata.set(keys::kStripAccents, normalizer["strip_accents"].boolean_or(lowercase));
  for (std::size_t id = 0; id < table.tokens.size(); ++id) {
    std::string& token = table.tokens[id];
    if (table.types[id] != TokenType::kNormal) continue;
    const bool continues = token.starts_with(kSubwordPrefix);
    token.replace(0, continues ? kSubwordPrefix.size() : 0, continues ? "" : kSpaceMarker);
  }
}

}  // namespace

void export_vocabulary(Metadata& metadata, const Original& original, std::int64_t rows) {
  // Added tokens may lack a row, as Gemma 3's for images does. They are left out.
  const TokenId needed = original.document.vocabulary.end_id();
  if (rows < needed || rows > kMaxTokens) {
    fail("it has {} tokens, which do not fit an embedding of {} rows; is it this model's?", needed,
         rows);
  }
  Table table(original, rows);
  const Stages stages{Field(*original.document.json)};
  if (const std::string type = model_type(stages.model); type == "BPE") {
    export_bpe(metadata, stages, original.document, table);
  } else if (type == "WordPiece") {
    export_word_piece(metadata, stages, table);
  } else {
    refuse(stages.model, fmt::format("a {} model in a form that wick reads", quote(type)));
  }
  add_unknown(metadata, stages.model, original);

  std::vector<std::int32_t> types(rows);
  std::ranges::transform(table.types, types.begin(),
                         [](TokenType type) { return static_cast<std::int32_t>(type); });
  metadata.set(keys::kTokens, table.tokens);
  metadata.set(keys::kTypes, types);
}

}  // namespace wick::tokenization
