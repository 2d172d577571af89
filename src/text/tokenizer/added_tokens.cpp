#include "text/tokenizer/added_tokens.h"

#include <algorithm>

namespace wick::tokenization {
namespace {

bool touches_word(std::string_view text, Span span) {
  return (span.begin > 0 && is_word(char_before(text, span.begin).code)) ||
         (span.end < text.size() && is_word(char_at(text, span.end).code));
}

}  // namespace

AddedTokens::AddedTokens(std::vector<AddedToken> tokens, const Vocabulary& vocabulary,
                         const std::vector<Normalizer>& normalizers) {
  TokenId next_id = vocabulary.size();
  for (AddedToken& token : tokens) {
    if (token.content.empty()) continue;
    if (const std::int32_t earlier = contents_.find(token.content); earlier != kNone) {
      token.special |= entries_[earlier].token.special;
      entries_[earlier].token = std::move(token);
      continue;
    }
    contents_.add(token.content, std::ssize(entries_));
    const TokenId id = vocabulary.find(token.content);
    entries_.push_back({std::move(token), id != kNone ? id : next_id++});
  }

  Matcher matcher;
  for (std::int32_t index = 0; index < std::ssize(entries_); ++index) {
    const auto& [token, id] = entries_[index];
    Text text = Text::from_input(token.content, true);
    if (token.normalized) normalize(normalizers, text, matcher);
    spellings_.add(text.bytes, index);
    (token.normalized ? in_normalized_text_ : in_raw_text_).insert(text.bytes, index);
    by_id_.set(id, index);
    end_id_ = std::max(end_id_, id + 1);
  }
}

std::vector<AddedTokens::Segment> AddedTokens::split(std::string_view text, bool normalized,
                                                     const Filter& admits) const {
  const Trie& trie = normalized ? in_normalized_text_ : in_raw_text_;
  std::vector<Segment> segments;
  std::size_t done = 0;
  std::size_t blanks_end = 0;  // Remembered, or tokens made of white space would each scan it anew.
  for (std::size_t position = 0; position < text.size();) {
    Trie::Match match = trie.longest_prefix(text.substr(position));
    while (match.value != kNone &&
           !admits(entries_[match.value].id, {position, position + match.size})) {
      match = trie.longest_prefix(text.substr(position, match.size - 1));
    }
    if (match.value == kNone) {
      ++position;
      continue;
    }
    const auto& [token, id] = entries_[match.value];
    Span span{position, position + match.size};
    position = span.end;
    if (token.single_word && touches_word(text, span)) continue;
    if (token.lstrip) span.begin = std::max(skip_whitespace_back(text, span.begin, done), done);
    if (token.rstrip) span.end = blanks_end = skip_whitespace(text, std::max(span.end, blanks_end));
    if (span.begin >= span.end) continue;  // The token before has taken all of it.
    if (done < span.begin) segments.push_back({{done, span.begin}, kNone});
    segments.push_back({span, id});
    done = span.end;
  }
  if (done < text.size()) segments.push_back({{done, text.size()}, kNone});
  return segments;
}

const AddedToken* AddedTokens::token(TokenId id) const {
  const std::int32_t index = by_id_.find(id);
  return index != kNone ? &entries_[index].token : nullptr;
}

TokenId AddedTokens::find(std::string_view content) const {
  const std::int32_t index = contents_.find(content);
  return index != kNone ? entries_[index].id : kNone;
}

std::optional<std::string_view> AddedTokens::spelling(TokenId id) const {
  const std::int32_t index = by_id_.find(id);
  return index != kNone ? std::optional(spellings_.token(index)) : std::nullopt;
}

bool AddedTokens::is_special(std::string_view spelling) const {
  const std::int32_t index = contents_.find(spelling);
  return index != kNone && entries_[index].token.special;
}

}  // namespace wick::tokenization
