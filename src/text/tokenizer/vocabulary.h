#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/id_map.h"
#include "wick/tokenizer.h"

namespace wick::tokenization {

/// What a token is for, as SentencePiece and GGUF number it.
enum class TokenType : std::int32_t {
  kNormal = 1,
  kUnknown,
  kControl,
  kUserDefined,
  /// Stands in for a spare row of the embedding.
  kUnused,
  kByte,
};

/// Tokens and their ids, both ways. Ids may leave gaps.
class Vocabulary {
 public:
  /// A token that is added twice is found under its later id. An id cannot be given twice.
  void add(std::string_view token, std::int64_t id);

  /// Makes room in an empty vocabulary.
  void reserve(std::size_t tokens) {
    entries_.reserve(tokens);
    ids_ = IdMap(tokens);
  }

  /// The token's id, or kNone.
  TokenId find(std::string_view token) const { return locate(token).id; }

  bool contains(TokenId id) const { return id >= 0 && id < end_id() && entries_[id].used(); }

  /// The token of an id that the vocabulary contains.
  std::string_view token(TokenId id) const {
    return {bytes_.data() + entries_[id].offset, entries_[id].size};
  }

  /// Visits each token and its id, in the order of the ids.
  template <typename Visit>
  void for_each(Visit&& visit) const {
    for (TokenId id = 0; id < end_id(); ++id) {
      if (entries_[id].used()) visit(token(id), id);
    }
  }

  /// How many ids are in use.
  TokenId size() const { return size_; }
  /// One more than the highest id.
  TokenId end_id() const { return static_cast<TokenId>(entries_.size()); }

 private:
  struct Entry {
    std::uint32_t offset = UINT32_MAX;
    std::uint32_t size = 0;

    bool used() const { return offset != UINT32_MAX; }
  };

  struct Location {
    std::uint64_t key;
    TokenId id;
  };

  Location locate(std::string_view token) const;

  std::string bytes_;
  std::vector<Entry> entries_;
  IdMap ids_;
  TokenId size_ = 0;
};

/// The tokens <0x00> to <0xFF>, which spell what a vocabulary has no other token for.
class ByteTokens {
 public:
  /// Spells nothing unless `enabled`.
  ByteTokens(const Vocabulary& vocabulary, bool enabled);

  /// Appends one id per byte, or returns false and appends none.
  bool spell(std::string_view bytes, std::vector<TokenId>& ids) const;

 private:
  std::array<TokenId, 256> ids_;
};

}  // namespace wick::tokenization
