#include "text/tokenizer/vocabulary.h"

#include <algorithm>

#include "core/fail.h"
#include "text/tokenizer/bounds.h"
#include "text/tokenizer/unicode.h"

namespace wick::tokenization {

void Vocabulary::add(std::string_view token, std::int64_t id) {
  if (!is_utf8(token)) fail("the token with id {} is not UTF-8", id);
  if (id < 0 || id >= kMaxTokens) {
    fail("the token {} has id {}; ids go from 0 to the limit of {}", quote(token), id,
         kMaxTokens - 1);
  }
  if (token.size() > kMaxTokenBytes) {
    fail("the token {} is longer than the limit of {} bytes", quote(token), kMaxTokenBytes);
  }
  if (bytes_.size() + token.size() > kMaxVocabularyBytes) {
    fail("the tokens add up to more than the limit of {}", format_bytes(kMaxVocabularyBytes));
  }
  const auto index = static_cast<TokenId>(id);
  if (contains(index)) {
    fail("the tokens {} and {} share the id {}", quote(this->token(index)), quote(token), id);
  }
  if (index >= end_id()) entries_.resize(static_cast<std::size_t>(index) + 1);
  entries_[index] = {static_cast<std::uint32_t>(bytes_.size()),
                     static_cast<std::uint32_t>(token.size())};
  bytes_ += token;
  ids_.set(locate(token).key, index);
  ++size_;
}

Vocabulary::Location Vocabulary::locate(std::string_view token) const {
  // A token's key is its hash, or the next free number if another token has taken that.
  for (std::uint64_t key = std::hash<std::string_view>{}(token);; ++key) {
    const TokenId id = ids_.find(key);
    if (id == kNone || this->token(id) == token) return {key, id};
  }
}

ByteTokens::ByteTokens(const Vocabulary& vocabulary, bool enabled) {
  for (std::size_t byte = 0; byte < ids_.size(); ++byte) {
    ids_[byte] = enabled ? vocabulary.find(fmt::format("<0x{:02X}>", byte)) : kNone;
  }
}

bool ByteTokens::spell(std::string_view bytes, std::vector<TokenId>& ids) const {
  const auto id_of = [&](char byte) { return ids_[static_cast<unsigned char>(byte)]; };
  if (std::ranges::any_of(bytes, [&](char byte) { return id_of(byte) == kNone; })) return false;
  for (const char byte : bytes) ids.push_back(id_of(byte));
  return true;
}

}  // namespace wick::tokenization
