#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/tei/fields.h"
#include "tasks/embed/embedding_model.h"

namespace wick::server::tei {

/// One input of a request, not yet tokenized.
struct Item {
  /// For errors.
  std::string name;
  std::string first;
  std::optional<std::string> second;
  /// It is cut to so many tokens first, if that is positive.
  std::int64_t max_second_tokens = 0;
  /// In place of `first`.
  std::vector<TokenId> ids;
  /// It points into the rules.
  std::string_view prompt;
  bool truncate = false;
  bool truncate_left = false;
  /// OpenAI's route reads an input as Embedder does, where that differs from TEI.
  bool follows_tei = true;
};

/// How TEI reads the inputs of any route.
struct InputRules {
  /// No text is tokenized that has more characters for each token of the limit.
  static constexpr std::int64_t kCharactersPerToken = 250;

  /// What `prompt_name` asks for, or else the default.
  std::string_view prompt(const Field& options) const;
  /// An item without a text, cut as `truncate` and `truncation_direction` say.
  Item blank_item(const Field& options) const;

  /// As much of the text as is worth tokenizing. Throws if that is not all, and `item` is not cut.
  std::string_view shorten(std::string_view text, const Item& item) const;
  /// Throws unless the item has tokens, and not too many.
  EmbeddingModel::Input tokenize(const EmbeddingModel& model, const Item& item) const;

  std::map<std::string, std::string, std::less<>> prompts;
  std::string default_prompt;
  /// For OpenAI's route, where the model's own default stands unless a flag replaces it.
  std::string openai_prompt;
  /// That route also cuts a text on the model's own side.
  bool openai_truncates_left = false;
  /// The special tokens that the tokenizer puts around a text.
  std::vector<TokenId> markers;
  std::int64_t max_input_length = 0;
  std::int64_t max_client_batch_size = 0;
  std::int64_t max_bulk_inputs = 0;
  bool auto_truncate = true;
};

/// `blank` with the field's string, which must not be empty.
Item with_text(Item blank, const Field& text);
/// A text, a text's ids, or an array of at most `most` of those, each as a copy of `blank`.
std::vector<Item> texts_or_ids(const Field& inputs, const Item& blank, std::int64_t most);

}  // namespace wick::server::tei
