#include "text/grammar/token_index.h"

#include <bitset>

#include "text/grammar/bounds.h"
#include "text/tokenizer/unicode.h"

namespace wick::grammar {
namespace {

using Entries = std::vector<TokenTrie::Entry>;

bool is_control_byte(char byte) { return static_cast<unsigned char>(byte) < ' '; }

bool is_plain(std::string_view text) {
  const auto needs_escape = [](char c) { return c == '"' || c == '\\' || is_control_byte(c); };
  return std::ranges::none_of(text, needs_escape) && tokenization::is_utf8(text);
}

bool may_continue_string(std::string_view text) {
  return std::ranges::none_of(text.substr(0, text.find('"')), is_control_byte);
}

}  // namespace

TokenIndex::TokenIndex(std::span<const TokenBytes> tokens) : used_(tokens.size()) {
  Entries ordinary, special;
  std::bitset<256> has_byte;
  for (TokenId id = 0; id < std::ssize(tokens); ++id) {
    const std::string& text = tokens[id].bytes;
    starts_.push_back(bytes_.append(text).size());
    is_special_.push_back(tokens[id].special);
    if (text.empty() || text.size() > kMaxAllowedTokenBytes) continue;
    used_.add(id);
    (tokens[id].special ? special : ordinary).push_back({text, id});
    if (text.size() == 1 && !tokens[id].special) has_byte.set(static_cast<unsigned char>(text[0]));
  }
  for (char c = ' '; c <= '~'; ++c) {
    if (!has_byte[c]) missing_chars_ += c;
  }
  // A character may only be begun in pieces if every way to end it can be spelt.
  constexpr std::size_t kFirstContinuation = 0x80, kContinuations = 64;
  if ((has_byte >> kFirstContinuation << (256 - kContinuations)).count() < kContinuations) {
    std::erase_if(ordinary, [](const auto& entry) { return !tokenization::is_utf8(entry.text); });
  }

  std::ranges::sort(ordinary, {}, &TokenTrie::Entry::text);
  std::ranges::sort(special, {}, &TokenTrie::Entry::text);
  Entries plain, irregular;
  for (const TokenTrie::Entry& entry : ordinary) {
    if (may_continue_string(entry.text))
      (is_plain(entry.text) ? plain : irregular).push_back(entry);
  }
  ordinary_ = {ordinary, TokenTrie::Labels::kBytes};
  special_ = {special, TokenTrie::Labels::kBytes};
  irregular_ = {irregular, TokenTrie::Labels::kBytes};
  index_plain(plain);
}

void TokenIndex::index_plain(std::span<const TokenTrie::Entry> entries) {
  constexpr std::size_t kMaskedLengths = 32;
  plain_ = {entries, TokenTrie::Labels::kCharacters};
  plain_up_to_.assign(kMaskedLengths, TokenMask(size()));
  for (const auto& [text, id] : entries) {
    if (const std::size_t chars = tokenization::count_chars(text); chars < kMaskedLengths) {
      plain_up_to_[chars].add(id);
    } else {
      longer_plain_.push_back({id, static_cast<std::int32_t>(chars)});
    }
  }
  for (std::size_t i = 1; i < kMaskedLengths; ++i) plain_up_to_[i].add(plain_up_to_[i - 1]);
}

void TokenIndex::add_plain(std::int32_t most_chars, TokenMask& mask) const {
  mask.add(plain_up_to_[std::min<std::size_t>(most_chars, plain_up_to_.size() - 1)]);
  for (const auto [id, chars] : longer_plain_) {
    if (chars <= most_chars) mask.add(id);
  }
}

std::vector<TokenId> TokenIndex::running_past(char byte) const {
  std::vector<TokenId> ids;
  auto end = starts_.begin();
  for (std::size_t at = bytes_.find(byte); at != bytes_.npos; at = bytes_.find(byte, *end)) {
    end = std::upper_bound(end, starts_.end(), at);
    if (at + 1 < *end) ids.push_back(static_cast<TokenId>(end - starts_.begin()) - 1);
  }
  return ids;
}

}  // namespace wick::grammar
