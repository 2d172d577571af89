#include "text/tokenizer/document.h"

#include <charconv>
#include <cmath>
#include <optional>

#include "core/fail.h"
#include "core/files.h"
#include "formats/json.h"
#include "text/tokenizer/bounds.h"

namespace wick::tokenization {
namespace {

/// A score as `tokenizers` reads it: the digits as an integer, divided by a power of ten. That can
/// be one bit off the `nearest` double, and the bit decides between cuts that would tie.
double read_score(std::string_view text, double nearest) {
  constexpr std::size_t kMaxExactPower = 22;
  const std::size_t point = text.find('.');
  if (point == std::string_view::npos) return nearest;
  const std::string_view whole = text.substr(0, point).substr(text[0] == '-' ? 1 : 0);
  const std::string_view fraction = text.substr(point + 1);
  const std::string digits = std::string(whole).append(fraction);
  const char* end = digits.data() + digits.size();
  std::uint64_t integer = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, integer);
  if (stop != end || error != std::errc{} || fraction.size() > kMaxExactPower) return nearest;
  double power = 1;
  for (std::size_t i = 0; i < fraction.size(); ++i) power *= 10;
  return std::copysign(static_cast<double>(integer) / power, nearest);
}

/// Takes the values inside `model.vocab` or `model.merges`. An entry is `"token": id`,
/// `["token", score]`, `"left right"` or `["left", "right"]`.
class TableReader {
 public:
  enum class Kind { kIds, kScores, kMerges };

  TableReader(Kind kind, Document& document) : kind_(kind), document_(document) {}

  bool in_pair() const { return in_pair_; }

  void key(const std::string& token) { first_ = token; }

  void open_pair() {
    if (kind_ == Kind::kIds || in_pair_) refuse();
    in_pair_ = true;
    items_ = 0;
  }

  void close_pair() {
    if (items_ != 2) refuse();
    in_pair_ = false;
  }

  void string(std::string_view text) {
    if (in_pair_ && ++items_ == 1) {
      first_ = text;
      return;
    }
    if (kind_ != Kind::kMerges || items_ > 2) refuse();
    if (in_pair_) {
      document_.merges.add(first_, text);
    } else if (!document_.merges.add_line(text)) {
      refuse();
    }
  }

  void integer(std::int64_t value) {
    if (kind_ != Kind::kIds) return score(static_cast<double>(value));
    document_.vocabulary.add(first_, value);
  }

  void score(double value) {
    if (kind_ != Kind::kScores || !in_pair_ || ++items_ != 2) refuse();
    document_.vocabulary.add(first_, std::ssize(document_.scores));
    document_.scores.push_back(value);
  }

  [[noreturn]] void refuse() const {
    if (kind_ == Kind::kIds)
      fail("model.vocab: the id of {} is not a valid integer", quote(first_));
    if (kind_ == Kind::kScores) {
      fail("model.vocab: expected [token, score] near entry {}", document_.scores.size());
    }
    fail("model.merges: expected two tokens near entry {}", document_.merges.size());
  }

 private:
  Kind kind_;
  Document& document_;
  std::string first_;
  bool in_pair_ = false;
  int items_ = 0;
};

/// The handler for nlohmann's event parser. Returning false stops it.
class DocumentReader {
 public:
  /// With `only_vocabulary`, the whole text is what `model.vocab` would be.
  DocumentReader(Document& document, bool only_vocabulary)
      : document_(document), only_vocabulary_(only_vocabulary) {}

  bool null() { return other(nullptr); }
  bool boolean(bool value) { return other(value); }
  bool binary(Json::binary_t& /*value*/) { return false; }

  bool number_integer(std::int64_t value) {
    if (!table_) return other(value);
    table_->integer(value);
    return true;
  }

  bool number_unsigned(std::uint64_t value) {
    return value > INT64_MAX ? other(value) : number_integer(static_cast<std::int64_t>(value));
  }

  bool number_float(double value, const std::string& text) {
    if (!table_) return other(value);
    table_->score(read_score(text, value));
    return true;
  }

  bool string(const std::string& text) {
    if (!table_) return other(text);
    table_->string(text);
    return true;
  }

  bool key(const std::string& text) {
    if (table_) {
      table_->key(text);
    } else {
      key_ = text;
    }
    return true;
  }

  bool start_object(std::size_t /*size*/) { return open(Json::object()); }

  bool start_array(std::size_t /*size*/) {
    if (!table_) return open(Json::array());
    table_->open_pair();
    return true;
  }

  bool end_object() { return end_array(); }

  bool end_array() {
    if (table_ && table_->in_pair()) {
      table_->close_pair();
    } else {
      table_.reset();
      open_.pop_back();
    }
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) {
    return false;
  }

 private:
  Json& place(Json value) {
    if (table_) table_->refuse();
    if (open_.empty()) return *document_.json = std::move(value);
    Json& parent = *open_.back();
    if (parent.is_array()) return parent.emplace_back(std::move(value));
    return parent[key_] = std::move(value);
  }

  bool other(Json value) {
    place(std::move(value));
    return true;
  }

  bool open(Json container) {
    const bool is_object = container.is_object();
    open_.push_back(&place(std::move(container)));
    if (only_vocabulary_ && is_object && open_.size() == 1) {
      table_.emplace(TableReader::Kind::kIds, document_);
    }
    if (open_.size() == 2) in_model_ = is_object && key_ == "model";
    if (open_.size() == 3 && in_model_) {
      using enum TableReader::Kind;
      if (key_ == "vocab") table_.emplace(is_object ? kIds : kScores, document_);
      if (key_ == "merges" && !is_object) table_.emplace(kMerges, document_);
    }
    return std::ssize(open_) <= kMaxJsonDepth;
  }

  Document& document_;
  bool only_vocabulary_;
  std::vector<Json*> open_;
  std::string key_;
  bool in_model_ = false;
  std::optional<TableReader> table_;
};

Document parse_tables(std::string_view text, std::string_view source, bool only_vocabulary) {
  Document document{.json = std::make_shared<Json>()};
  DocumentReader reader(document, only_vocabulary);
  if (naming(source, [&] { return Json::sax_parse(text, &reader); })) return document;
  parse_json(text, source);  // Throws, with the reason that any other JSON file would get.
  fail("{}: not valid JSON", source);
}

std::vector<AddedToken> read_added_tokens(const Field& list) {
  std::vector<AddedToken> tokens;
  if (!list) return tokens;
  for (const Field& entry : list.items()) {
    entry["id"].count(kMaxTokens - 1);  // Only checked: `tokenizers` numbers the tokens itself.
    tokens.push_back(read_added_token(entry));
  }
  return tokens;
}

}  // namespace

Document Document::of(const Json& model) {
  Document document{.json = std::make_shared<Json>()};
  Json& stored = (*document.json)["model"] = model;
  stored["vocab"] = Json::object();
  return document;
}

bool Document::has_model() const {
  const auto model = json->find("model");
  return model != json->end() && model->contains("vocab") && model->at("vocab").is_structured();
}

void Document::require_model() const {
  if (!has_model()) fail("this is not a tokenizer, since it has no model.vocab");
}

void Document::add_scored(std::string_view token, std::int64_t id, double score) {
  vocabulary.add(token, id);
  scores.resize(vocabulary.end_id());
  scores[id] = score;
}

Document parse_document(std::string_view text, std::string_view source) {
  Document document = parse_tables(text, source, false);
  if (document.has_model()) {
    const Field list = Field(*document.json)["added_tokens"];
    document.added_tokens = naming(source, [&] { return read_added_tokens(list); });
  }
  return document;
}

Document read_document(const std::filesystem::path& path) {
  return parse_document(read_file(path, kMaxJsonFileBytes), to_string(path));
}

Vocabulary parse_vocabulary(std::string_view text, std::string_view source) {
  return parse_tables(text, source, true).vocabulary;
}

AddedToken read_added_token(const Field& entry) {
  const bool special = entry["special"].boolean_or(false);
  return {.content = entry["content"].string(),
          .special = special,
          .normalized = entry["normalized"].boolean_or(!special),
          .lstrip = entry["lstrip"].boolean_or(false),
          .rstrip = entry["rstrip"].boolean_or(false),
          .single_word = entry["single_word"].boolean_or(false)};
}

std::string format_document(const Document& document) {
  Json json = *document.json;
  Json& ids = json["model"]["vocab"] = Json::object();
  document.vocabulary.for_each([&](std::string_view token, TokenId id) { ids[token] = id; });
  for (std::size_t rank = 0; rank < document.merges.size(); ++rank) {
    json["model"]["merges"].push_back(
        Json::array({document.merges.left(rank), document.merges.right(rank)}));
  }
  const AddedTokens numbered(document.added_tokens, document.vocabulary, {});
  Json& added = json["added_tokens"] = Json::array();
  for (const AddedToken& token : document.added_tokens) {
    if (token.content.empty()) continue;
    added.push_back({{"id", numbered.find(token.content)},
                     {"content", token.content},
                     {"special", token.special},
                     {"normalized", token.normalized},
                     {"lstrip", token.lstrip},
                     {"rstrip", token.rstrip},
                     {"single_word", token.single_word}});
  }
  return json.dump();
}

}  // namespace wick::tokenization
