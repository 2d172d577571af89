#include "text/tokenizer/sentence_piece.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/fail.h"
#include "text/tokenizer/bounds.h"
#include "text/tokenizer/field.h"
#include "text/tokenizer/settings.h"
#include "text/tokenizer/stages.h"

namespace wick::tokenization {
namespace {

using PieceEntry = SentencePieceModel::Entry;

/// Walks the fields of a Protocol Buffers message.
class WireReader {
 public:
  explicit WireReader(std::string_view message) : rest_(message) {}

  /// Moves to the next field, if there is one.
  bool next() {
    enum : std::uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };
    if (rest_.empty()) return false;
    const std::uint64_t tag = take_varint();
    number = tag >> 3;
    integer = 0;
    bytes = {};
    switch (tag & 7) {
      case kVarint: integer = take_varint(); break;
      case kFixed64: bytes = take(8); break;
      case kSized: bytes = take(take_varint()); break;
      case kFixed32: bytes = take(4); break;
      default: refuse();
    }
    return true;
  }

  float real() const {
    if (bytes.size() != 4) refuse();
    std::uint32_t bits = 0;
    for (std::size_t i = 4; i-- > 0;) bits = bits << 8 | static_cast<std::uint8_t>(bytes[i]);
    return std::bit_cast<float>(bits);
  }

  std::uint64_t number = 0;
  std::uint64_t integer = 0;
  std::string_view bytes;

 private:
  [[noreturn]] static void refuse() {
    fail("this SentencePiece model is cut short or damaged; download it again");
  }

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) refuse();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::uint64_t take_varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(take(1)[0]);
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    refuse();
  }

  std::string_view rest_;
};

// The numbers of the fields are those of sentencepiece_model.proto.

void read_piece(std::string_view message, SentencePieceModel& model) {
  if (std::ssize(model.pieces) == kMaxTokens) {
    fail("it has more pieces than the limit of {}", kMaxTokens);
  }
  PieceEntry& piece = model.pieces.emplace_back();
  for (WireReader field(message); field.next();) {
    if (field.number == 1) piece.text = field.bytes;
    if (field.number == 2) piece.score = field.real();
    if (field.number == 3) piece.type = static_cast<TokenType>(field.integer);
  }
  if (!std::isfinite(piece.score)) fail("the score of {} is not finite", quote(piece.text));
}

void read_trainer_spec(std::string_view message, SentencePieceModel& model) {
  constexpr std::uint64_t kUnigram = 1, kBpe = 2;
  for (WireReader field(message); field.next();) {
    if (field.number == 3) {
      model.is_bpe = field.integer == kBpe;
      if (!model.is_bpe && field.integer != kUnigram) {
        fail("of SentencePiece's kinds of model, only bpe and unigram are supported");
      }
    }
    if (field.number == 24 && field.integer != 0) {
      fail("SentencePiece's treat_whitespace_as_suffix is not supported");
    }
    if (field.number == 35) model.byte_fallback = field.integer != 0;
  }
}

void read_normalizer_spec(std::string_view message, SentencePieceModel& model) {
  for (WireReader field(message); field.next();) {
    if (field.number == 2) model.charsmap = field.bytes;
    if (field.number == 3) model.add_dummy_prefix = field.integer != 0;
    if (field.number == 4) model.remove_extra_whitespaces = field.integer != 0;
    if (field.number == 5) model.escape_whitespaces = field.integer != 0;
  }
}

PieceEntry control(std::string text, float score = 0) {
  return {std::move(text), score, TokenType::kControl};
}

/// fairseq's models put tokens of their own in place of the first few pieces, and a mask at the
/// end.
void renumber_as_fairseq(std::vector<PieceEntry>& pieces, std::ptrdiff_t replaced,
                         const std::vector<PieceEntry>& first) {
  pieces.erase(pieces.begin(), pieces.begin() + std::min(replaced, std::ssize(pieces)));
  pieces.insert(pieces.begin(), first.begin(), first.end());
  pieces.push_back(control("<mask>"));
}

void append_sentinels(std::vector<PieceEntry>& pieces, const SettingsFile& config) {
  const Field stated = Field(config.json)["extra_ids"];
  for (std::size_t i = stated ? stated.count(kMaxReservedTokens) : 100; i-- > 0;) {
    pieces.push_back(control(fmt::format("<extra_id_{}>", i)));
  }
}

/// A fine-tuned model may give a spare piece a new name.
void rename_pieces(std::vector<PieceEntry>& pieces, const Settings& settings) {
  std::map<std::string_view, TokenId> new_names;
  for (const auto& [id, token] : settings.numbered_tokens) {
    if (id < std::ssize(pieces) && pieces[id].text != token.content) new_names[token.content] = id;
  }
  for (const PieceEntry& piece : pieces) new_names.erase(piece.text);
  for (const auto& [name, id] : new_names) pieces[id] = control(std::string(name));
}

void set_space_stages(Json& json, const SentencePieceModel& model) {
  using namespace stages;
  std::vector<Json> normalizers;
  if (!model.charsmap.empty()) {
    const Json table = Json::binary({model.charsmap.begin(), model.charsmap.end()});
    normalizers.push_back({{"type", "Precompiled"}, {"precompiled_charsmap", table}});
  }
  if (model.remove_extra_whitespaces) {
    normalizers.push_back(replace("Regex", " {2,}", " "));
    normalizers.push_back(replace("Regex", R"(\A | \z)", ""));
  }
  if (model.add_dummy_prefix && model.legacy) {
    normalizers.push_back({{"type", "Prepend"}, {"prepend", "▁"}});
  } else if (model.add_dummy_prefix) {
    json["pre_tokenizer"] = metaspace("first");
  }
  if (model.escape_whitespaces) normalizers.push_back(replace("String", " ", "▁"));
  json["normalizer"] = sequence("normalizers", normalizers);
  json["decoder"] = piece_decoder(model.add_dummy_prefix);
}

}  // namespace

SentencePieceModel parse_sentence_piece(std::string_view bytes) {
  SentencePieceModel model;
  bool is_whole = false;  // The options follow the pieces, so a file that is cut lacks them.
  for (WireReader field(bytes); field.next();) {
    if (field.number == 1) read_piece(field.bytes, model);
    if (field.number == 2) read_trainer_spec(field.bytes, model);
    if (field.number == 3) read_normalizer_spec(field.bytes, model);
    is_whole |= field.number == 2 || field.number == 3;
  }
  if (!is_whole) fail("this SentencePiece model ends before its options; download it again");
  return model;
}

void apply_settings(SentencePieceModel& model, const Settings& settings) {
  const PieceEntry unknown{"<unk>", 0, TokenType::kUnknown};
  if (settings.class_name == "XLMRobertaTokenizer") {
    renumber_as_fairseq(model.pieces, 3,
                        {control("<s>"), control("<pad>"), control("</s>"), unknown});
  } else if (settings.class_name == "CamembertTokenizer") {
    renumber_as_fairseq(model.pieces, 1,
                        {control("<s>NOTUSED"), control("<pad>"), control("</s>NOTUSED"), unknown,
                         control("<unk>NOTUSED", -100)});
  } else if (settings.class_name == "T5Tokenizer") {
    append_sentinels(model.pieces, settings.config);
  }
  if (!model.is_bpe && class_of(settings).model == TokenizerClass::Model::kUnigram) {
    // These classes mark the spaces themselves.
    model.add_dummy_prefix = model.escape_whitespaces = model.remove_extra_whitespaces = false;
    return;
  }
  rename_pieces(model.pieces, settings);
  model.add_dummy_prefix &= settings.config.flag("add_prefix_space", true);
  model.legacy = settings.config.flag("legacy", true);
}

Document to_document(const SentencePieceModel& model) {
  using enum TokenType;
  Document document = Document::of({{"type", model.is_bpe ? "BPE" : "Unigram"},
                                    {"merges", Json::array()},
                                    {"byte_fallback", model.byte_fallback},
                                    {"fuse_unk", true}});
  document.merges_by_score = model.is_bpe;
  document.vocabulary.reserve(model.pieces.size());
  Json& json = *document.json;
  for (TokenId id = 0; id < std::ssize(model.pieces); ++id) {
    const auto& [text, score, type] = model.pieces[id];
    const bool merges = type == kNormal || type == kUserDefined;
    document.add_scored(text, id, model.is_bpe && !merges ? kNeverMerged : score);
    if (type == kUnknown) json["model"].update({{"unk_token", text}, {"unk_id", id}});
    if (type == kControl || type == kUnknown) {
      document.added_tokens.push_back({.content = text, .special = true});
    } else if (type == kUserDefined && model.is_bpe) {
      // Normalized, a run of ▁ matches spaces. But the prefix would become part of the token.
      document.added_tokens.push_back({.content = text, .normalized = !model.add_dummy_prefix});
    }
  }
  set_space_stages(json, model);
  return document;
}

}  // namespace wick::tokenization
