#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/tokenizer/bounds.h"
#include "text/tokenizer/vocabulary.h"

// The two ways in which a BPE model says which pairs of tokens merge, when, and into what.
namespace wick::tokenization {

using Rank = std::uint32_t;
inline constexpr auto kNoRank = static_cast<Rank>(kNone);

struct ListedMerges {
  IdMap ranks;                   // By pair.
  std::vector<TokenId> results;  // By rank.

  Rank rank(TokenId left, TokenId right) const {
    return static_cast<Rank>(ranks.find(IdMap::pair_key(left, right)));
  }

  TokenId merge(TokenId /*left*/, TokenId /*right*/, Rank rank) const { return results[rank]; }
};

/// Looks pairs up by their spelling. Listing them would mean trying every cut of every token, which
/// takes several times as long as the rest of loading.
struct ScoredMerges {
  const Vocabulary* vocabulary;
  std::vector<Rank> ranks;  // By id. Equal scores share one.

  Rank rank(TokenId left, TokenId right) const {
    const TokenId id = join(left, right);
    return id != kNone ? ranks[id] : kNoRank;
  }

  TokenId merge(TokenId left, TokenId right, Rank /*rank*/) const { return join(left, right); }

  TokenId join(TokenId left, TokenId right) const {
    std::array<char, 2 * kMaxTokenBytes> bytes;
    std::size_t size = vocabulary->token(left).copy(bytes.data(), kMaxTokenBytes);
    size += vocabulary->token(right).copy(bytes.data() + size, kMaxTokenBytes);
    return vocabulary->find({bytes.data(), size});
  }
};

}  // namespace wick::tokenization
