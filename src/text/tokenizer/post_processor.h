#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "wick/tokenizer.h"

namespace wick::tokenization {

/// The ids that go around a text when special tokens are added.
struct Markers {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
};

/// One part of a model's input: a marker, or all the ids of a text.
struct Slot {
  enum class Kind { kMarker, kFirstText, kSecondText };

  Kind kind = Kind::kMarker;
  TokenId marker = 0;
  std::int32_t type_id = 0;
};

using Layout = std::vector<Slot>;

/// Takes the spaces at the ends of each token out of its offsets.
struct OffsetTrim {
  /// Whether one space before the first token is taken for the pre-tokenizer's, and left alone.
  bool spares_prefix_space = false;
};

/// What happens to a text's ids once the model has given them.
struct PostProcessor {
  Layout single = {{Slot::Kind::kFirstText}};
  /// A template may lack one that holds both texts.
  std::optional<Layout> pair = Layout{{Slot::Kind::kFirstText}, {Slot::Kind::kSecondText, 0, 1}};
  std::vector<OffsetTrim> trims;

  /// Puts `markers` around each text.
  static PostProcessor wrapping(const Markers& markers);
  static PostProcessor bert(TokenId cls, TokenId sep);
  static PostProcessor roberta(TokenId cls, TokenId sep);

  /// Those of `single`.
  Markers markers() const;
};

}  // namespace wick::tokenization
