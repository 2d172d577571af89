#include "text/tokenizer/vocabulary_files.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/fail.h"
#include "core/files.h"
#include "core/utf8.h"
#include "text/tokenizer/bounds.h"
#include "text/tokenizer/field.h"
#include "text/tokenizer/pre_tokenizers.h"
#include "text/tokenizer/sentence_piece.h"
#include "text/tokenizer/settings.h"
#include "text/tokenizer/stages.h"

namespace wick::tokenization {
namespace {

namespace fs = std::filesystem;

/// In the order in which they are sought.
constexpr auto kVocabularyNames = std::to_array<std::string_view>(
    {"tokenizer.json", "tekken.json", "tokenizer.model", "tiktoken.model",
     "sentencepiece.bpe.model", "spiece.model", "vocab.json", "vocab.txt"});

/// The special tokens of a tekken.json from before the file listed them.
constexpr auto kFirstTekkenTokens = std::to_array<std::string_view>({"<unk>",
                                                                     "<s>",
                                                                     "</s>",
                                                                     "[INST]",
                                                                     "[/INST]",
                                                                     "[AVAILABLE_TOOLS]",
                                                                     "[/AVAILABLE_TOOLS]",
                                                                     "[TOOL_RESULTS]",
                                                                     "[/TOOL_RESULTS]",
                                                                     "[TOOL_CALLS]",
                                                                     "[IMG]",
                                                                     "<pad>",
                                                                     "[IMG_BREAK]",
                                                                     "[IMG_END]",
                                                                     "[PREFIX]",
                                                                     "[MIDDLE]",
                                                                     "[SUFFIX]",
                                                                     "[SYSTEM_PROMPT]",
                                                                     "[/SYSTEM_PROMPT]",
                                                                     "[TOOL_CONTENT]"});

/// Both kinds of model go by the same names. SentencePiece's starts with the tag of its first
/// piece, which is a newline's byte.
VocabularyFormat format_of_model(const fs::path& path) {
  const bool has_tag = read_file_start(path, 1) == "\n";
  return has_tag ? VocabularyFormat::kSentencePiece : VocabularyFormat::kTiktoken;
}

std::optional<VocabularyFile> recognize(const fs::path& path, ModelSource& source,
                                        const std::string& folder) {
  using enum VocabularyFormat;
  const fs::path name = path.filename();
  if (name == "tokenizer.json") return VocabularyFile{kTokenizerJson, path};
  if (name == "tekken.json") return VocabularyFile{kTekken, path};
  if (name == "vocab.txt") return VocabularyFile{kWordList, path};
  // Mistral's names end in a version, as tokenizer.model.v3 does.
  if (name.extension() == ".model" || name.stem() == "tokenizer.model") {
    return VocabularyFile{format_of_model(path), path};
  }
  const auto merges = name == "vocab.json" ? source.find(folder + "merges.txt") : std::nullopt;
  if (merges) return VocabularyFile{kVocabularyAndMerges, path, *merges};
  return std::nullopt;
}

/// Gives `parse` the content of a file, whose name it puts before any error.
template <typename Parse>
auto parse_file(const fs::path& path, Parse parse) {
  const std::string content = read_file(path, kMaxJsonFileBytes);
  refuse_lfs_pointer(content, to_string(path));
  return naming(to_string(path), [&] { return parse(content); });
}

/// Gives `visit` each line, without its end and a byte-order mark, and the line's number.
template <typename Visit>
void for_each_line(std::string_view text, Visit visit) {
  text = without_byte_order_mark(text);
  for (std::int64_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    visit(line, number);
  }
}

Document parse_word_list(std::string_view text) {
  Document document = Document::of({{"type", "WordPiece"}, {"max_input_chars_per_word", 100}});
  for_each_line(text, [&](std::string_view line, std::int64_t number) {
    if (!is_utf8(line)) fail("line {} is not UTF-8; convert the file to UTF-8", number);
    document.vocabulary.add(line.substr(0, skip_whitespace_back(line, line.size(), 0)), number - 1);
  });
  return document;
}

MergeList parse_merges(std::string_view text) {
  MergeList merges;
  for_each_line(text, [&](std::string_view line, std::int64_t number) {
    if (!line.empty() && !merges.add_line(line)) {
      fail("line {}: expected two tokens and a space between them, found {}", number, quote(line));
    }
  });
  return merges;
}

Document byte_level_document(const Json& pre_tokenizer) {
  Document document = Document::of({{"type", "BPE"}, {"merges", Json::array()}});
  (*document.json)["pre_tokenizer"] = pre_tokenizer;
  (*document.json)["decoder"] = stages::plain("ByteLevel");
  return document;
}

Document read_vocabulary_and_merges(const VocabularyFile& file) {
  Document document = byte_level_document(stages::byte_level(true));
  document.vocabulary =
      parse_vocabulary(read_file(file.path, kMaxJsonFileBytes), to_string(file.path));
  document.merges = parse_file(file.merges, parse_merges);
  return document;
}

/// A BPE as tiktoken's, in which the token with the lowest id is the first to be merged.
Document ranked_document(std::string_view pattern) {
  Document document = byte_level_document(stages::bytes_by_pattern(pattern));
  (*document.json)["model"]["ignore_merges"] = true;
  document.merges_by_score = true;
  return document;
}

void add_ranked_token(Document& document, std::string_view bytes, std::int64_t id) {
  std::string token;
  for (const char byte : bytes) append_utf8(token, byte_to_printable(byte));
  document.add_scored(token, id, -static_cast<double>(id));
}

/// A tiktoken file has no special tokens, so the settings' ids are all that places them.
void place_numbered_tokens(Document& document, const Settings& settings) {
  const Vocabulary& vocabulary = document.vocabulary;
  for (const auto& [id, token] : settings.numbered_tokens) {
    if (!vocabulary.contains(id)) document.add_scored(token.content, id, kNeverMerged);
  }
  for (TokenId id = 0; id < vocabulary.end_id(); ++id) {
    if (vocabulary.contains(id)) continue;
    document.add_scored(fmt::format("<|reserved_token_{}|>", id), id, kNeverMerged);
  }
}

Document read_tiktoken(const Settings& settings) {
  return parse_file(settings.file->path, [&](std::string_view text) {
    Document document = parse_tiktoken(text);
    place_numbered_tokens(document, settings);
    return document;
  });
}

std::vector<std::string> tekken_special_tokens(const Field& root) {
  std::vector<std::string> tokens(kFirstTekkenTokens.begin(), kFirstTekkenTokens.end());
  if (const Field list = root["special_tokens"]) {
    const std::vector<Field> entries = list.items();
    tokens.assign(entries.size(), {});
    for (const Field& entry : entries) {
      tokens[entry["rank"].count(std::ssize(entries) - 1)] = entry["token_str"].string();
    }
  }
  const Field stated = root["config"]["default_num_special_tokens"];
  const std::size_t count = stated ? stated.count(kMaxReservedTokens) : tokens.size();
  if (count < tokens.size()) stated.refuse("is less than the number of special tokens");
  while (tokens.size() < count) tokens.push_back(fmt::format("<SPECIAL_{}>", tokens.size()));
  return tokens;
}

Document read_in_format(const Settings& settings) {
  using enum VocabularyFormat;
  const fs::path& path = settings.file->path;
  switch (settings.file->format) {
    case kTiktoken: return read_tiktoken(settings);
    case kVocabularyAndMerges: return read_vocabulary_and_merges(*settings.file);
    case kWordList: return parse_file(path, parse_word_list);
    case kTekken:
      return naming(to_string(path), [json = read_json(path)] { return parse_tekken(json); });
    case kSentencePiece:
      return parse_file(path, [&](std::string_view bytes) {
        SentencePieceModel model = parse_sentence_piece(bytes);
        apply_settings(model, settings);
        return to_document(model);
      });
    default: return read_document(path);
  }
}

}  // namespace

std::optional<VocabularyFile> find_vocabulary(ModelSource& source, const std::string& folder) {
  if (const std::optional<fs::path> named = source.named_file()) {
    if (auto file = recognize(*named, source, folder)) return file;
  }
  for (const std::string_view name : kVocabularyNames) {
    const std::optional<fs::path> path = source.find(folder + std::string(name));
    if (auto file = path ? recognize(*path, source, folder) : std::nullopt) return file;
  }
  return std::nullopt;
}

Document read_vocabulary(const Settings& settings) {
  Document document = read_in_format(settings);
  if (settings.file->format != VocabularyFormat::kTokenizerJson &&
      document.vocabulary.size() == 0) {
    fail("{}: has no tokens; download it again", settings.file->path);
  }
  return document;
}

Document parse_tiktoken(std::string_view text) {
  Document document = ranked_document(pre_tokenizers::kLlama3Pattern);
  for_each_line(text, [&](std::string_view line, std::int64_t number) {
    if (line.empty()) return;
    const std::size_t space = std::min(line.find(' '), line.size() - 1);
    const std::optional<std::string> bytes = decode_base64(line.substr(0, space));
    const char* end = line.data() + line.size();
    std::int64_t rank = 0;
    const auto [stop, error] = std::from_chars(line.data() + space + 1, end, rank);
    if (!bytes || stop != end || error != std::errc{}) {
      fail("this is no SentencePiece model, and line {} is not tiktoken's base64 and rank", number);
    }
    add_ranked_token(document, *bytes, rank);
  });
  return document;
}

Document parse_tekken(const Json& json) {
  const Field root(json);
  Document document = ranked_document(root["config"]["pattern"].string());
  const Vocabulary& vocabulary = document.vocabulary;
  for (const std::string& token : tekken_special_tokens(root)) {
    document.add_scored(token, vocabulary.end_id(), kNeverMerged);
    document.added_tokens.push_back({.content = token, .special = true});
  }
  // The file lists more tokens than the model has.
  const Field size = root["config"]["default_vocab_size"];
  const std::int64_t end_id = size ? static_cast<std::int64_t>(size.count(kMaxTokens)) : INT64_MAX;
  for (const Field& entry : root["vocab"].items()) {
    if (vocabulary.end_id() >= end_id) break;
    add_ranked_token(document, entry["token_bytes"].bytes(), vocabulary.end_id());
  }
  return document;
}

}  // namespace wick::tokenization
