#include "chat/encoding.h"

#include <algorithm>
#include <array>
#include <map>

#include "chat/reasoning.h"
#include "text/jinja/unicode.h"
#include "text/tokenizer/tokenizer_impl.h"

namespace wick {
namespace {

using jinja::Origin;
using tokenization::AddedToken;
using tokenization::Span;

/// Models write these within their turns, so clients replay them.
constexpr auto kReplyMarkers = std::to_array<std::string_view>(
    {kThinkTags.open, kThinkTags.close, "<tool_call>", "</tool_call>"});

/// Tokenizers also add words and runs of white space, which a template may well write.
bool may_mark_turns(std::string_view token) {
  const bool is_bracketed = (token.starts_with('<') && token.ends_with('>')) ||
                            (token.starts_with('[') && token.ends_with(']'));
  return is_bracketed && std::ranges::count(kReplyMarkers, token) == 0;
}

class PromptWriter final : public TokenizerImpl::Parts {
 public:
  PromptWriter(const jinja::TracedText& prompt, const ProbedTemplate& chat_template,
               const TokenizerImpl& tokenizer, std::vector<TokenId>& ids)
      : prompt_(prompt), template_(chat_template), tokenizer_(tokenizer), ids_(ids) {}

  bool guards(TokenId id) override {
    const AddedToken* token = tokenizer_.added.token(id);
    return token != nullptr && (token->special || may_mark_turns(token->content));
  }

  bool admits(TokenId id, Span span) override {
    // A normalized token may start with the space before it, whoever wrote that.
    const std::string_view match = span.of(prompt_.bytes()), core = jinja::strip(match);
    const Origin origin = prompt_.origin_of(core.empty() ? match : core);
    return origin == Origin::model || origin <= least_trusted_writer(id);
  }

  void on_added_token(TokenId id, std::string_view /*match*/, Span /*origin*/) override {
    ids_.push_back(id);
  }

  void on_words(const tokenization::Text& text, const tokenization::Words& words) override {
    write(text.bytes, words);
  }

 private:
  Origin least_trusted_writer(TokenId id) {
    const auto [known, is_new] = writers_.try_emplace(id, Origin::tool_result);
    if (!is_new) return known->second;
    const AddedToken& token = *tokenizer_.added.token(id);
    if (token.special || template_.turn_markers().find(token.content) != jinja::kNowhere) {
      known->second = Origin::model;
    } else if (template_.result_markers().find(token.content) != jinja::kNowhere) {
      known->second = Origin::request;
    }
    return known->second;
  }

  bool is_reserved(TokenId id) { return guards(id) && least_trusted_writer(id) == Origin::model; }

  /// Some vocabularies hold the reserved tokens too, and then the model finds them in plain text.
  void write(std::string_view text, const tokenization::Words& words) {
    const std::ptrdiff_t start = std::ssize(ids_);
    tokenizer_.pipeline.model->encode(text, words, ids_);
    const auto first =
        std::find_if(ids_.begin() + start, ids_.end(), [&](TokenId id) { return is_reserved(id); });
    const std::vector<TokenId> rest(first, ids_.end());
    ids_.erase(first, ids_.end());

    std::map<TokenId, std::vector<TokenId>> replacements;
    for (const TokenId id : rest) {
      if (!is_reserved(id)) {
        ids_.push_back(id);
      } else if (const auto known = replacements.find(id); known != replacements.end()) {
        ids_.insert(ids_.end(), known->second.begin(), known->second.end());
      } else {
        const std::ptrdiff_t size = std::ssize(ids_);
        write_in_pieces(id, text);
        replacements[id].assign(ids_.begin() + size, ids_.end());
      }
    }
  }

  void write_in_pieces(TokenId id, std::string_view text) {
    const std::string_view spelling = tokenizer_.vocabulary().token(id);
    const std::size_t cut = tokenization::char_at(spelling, 0).end;
    // The unknown token may stand for other text, which has no better id.
    if (cut == spelling.size() || text.find(spelling) == jinja::kNowhere) return ids_.push_back(id);
    for (const std::string_view piece : {spelling.substr(0, cut), spelling.substr(cut)}) {
      write(piece, {{0, piece.size()}});
    }
  }

  const jinja::TracedText& prompt_;
  const ProbedTemplate& template_;
  const TokenizerImpl& tokenizer_;
  std::vector<TokenId>& ids_;
  std::map<TokenId, Origin> writers_;
};

}  // namespace

std::vector<TokenId> encode_prompt(const jinja::TracedText& prompt,
                                   const ProbedTemplate& chat_template,
                                   const Tokenizer& tokenizer) {
  const TokenizerImpl& impl = TokenizerImpl::of(tokenizer);
  std::vector<TokenId> ids;
  PromptWriter writer(prompt, chat_template, impl, ids);
  impl.cut(prompt.bytes(), false, writer);
  return ids;
}

}  // namespace wick
