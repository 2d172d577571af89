#include "text/tokenizer/definition.h"

#include <array>

#include "core/fail.h"
#include "text/tokenizer/field.h"

namespace wick::tokenization {
namespace {

/// The order in which tokens that the vocabulary lacks get their ids.
constexpr std::array kRoleOrder = {"bos_token", "eos_token", "unk_token", "sep_token",
                                   "pad_token", "cls_token", "mask_token"};

/// A document's added tokens, by their content.
class TokenList {
 public:
  TokenList(std::vector<AddedToken>& tokens, bool may_normalize)
      : tokens_(tokens), may_normalize_(may_normalize) {
    for (std::size_t i = 0; i < tokens.size(); ++i) places_[tokens[i].content] = i;
  }

  /// Returns the entry with the token's content. One that was there stays, unless `replaces`.
  AddedToken& add(AddedToken token, bool replaces = false) {
    token.normalized &= may_normalize_;
    const auto [place, is_new] = places_.try_emplace(token.content, tokens_.size());
    if (is_new) tokens_.emplace_back();
    AddedToken& entry = tokens_[place->second];
    if (is_new || replaces) entry = std::move(token);
    return entry;
  }

 private:
  std::vector<AddedToken>& tokens_;
  bool may_normalize_;
  std::map<std::string, std::size_t> places_;
};

void add_configured_tokens(Document& document, const Settings& settings,
                           const TokenizerClass& kind) {
  const bool is_whole = settings.file->format == VocabularyFormat::kTokenizerJson;
  const bool is_general = kind.model == TokenizerClass::Model::kAny;
  // Normalized, a token would get SentencePiece's prefix, and be found only after a space.
  const bool may_normalize =
      settings.file->format != VocabularyFormat::kSentencePiece || !document.merges_by_score;
  TokenList tokens(document.added_tokens, may_normalize);
  for (const auto& [id, token] : settings.numbered_tokens) {
    tokens.add(token, /*replaces=*/!(is_whole && settings.yields_to_tokenizer_json));
  }

  const auto add_named = [&](const std::string& role, const AddedToken& token) {
    const bool is_guess = is_general && !settings.stated_tokens.contains(role);
    if (is_guess && document.vocabulary.find(token.content) == kNone) return;
    // The general class leaves the flags in tokenizer.json alone.
    tokens.add(token).special |= !(is_whole && is_general);
  };
  const std::map<std::string, AddedToken> named = settings.named_tokens(kind);
  for (const char* role : kRoleOrder) {
    if (named.contains(role)) add_named(role, named.at(role));
  }
  for (const auto& [role, token] : named) add_named(role, token);

  if (settings.extra_tokens) {
    for (const AddedToken& token : *settings.extra_tokens) tokens.add(token);
  } else {
    for (const std::string& text : kind.extra_tokens)
      tokens.add({.content = text, .special = true});
  }
}

/// Whether the class would start each text with a token that no file has, and so the model lacks.
bool invents_a_marker(const Document& document, const Settings& settings,
                      const TokenizerClass& kind) {
  const auto marker = kind.tokens.find("cls_token");
  if (marker == kind.tokens.end() || settings.stated_tokens.contains(marker->first)) return false;
  return document.vocabulary.find(marker->second) == kNone &&
         std::ranges::count(document.added_tokens, marker->second, &AddedToken::content) == 0;
}

}  // namespace

bool needs_unknown_class(const Settings& settings) {
  return settings.file && settings.file->format != VocabularyFormat::kTokenizerJson &&
         !settings.class_name.empty() && find_class(settings.class_name) == nullptr;
}

std::optional<Document> read_definition(const Settings& settings) {
  if (!settings.file || needs_unknown_class(settings)) return std::nullopt;
  Document document = read_vocabulary(settings);
  naming(to_string(settings.file->path), [&] {
    document.require_model();
    const TokenizerClass& named = class_of(settings);
    const bool fits = named.fits(document) && !invents_a_marker(document, settings, named);
    const TokenizerClass& kind = fits ? named : usual_class(settings.file->format);
    add_configured_tokens(document, settings, kind);
    kind.set_stages(document, settings, kind);
  });
  return document;
}

}  // namespace wick::tokenization
