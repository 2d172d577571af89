#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "wick/chat.h"
#include "wick/model.h"
#include "wick/tokenizer.h"

namespace wick {

/// All that a Generator needs of a model which has no files, such as one that was just trained.
struct ModelParts {
  /// It is called more than once; see Model.
  std::function<std::unique_ptr<Model>(const Weights&)> build;
  /// They decide the device and the dtype. Trainable ones are copied as they are now.
  Weights weights;
  /// Without one, prompts and replies are ids.
  std::optional<Tokenizer> tokenizer;
  /// Any of these ends a reply.
  std::vector<TokenId> end_tokens;
  /// Without one, the model cannot chat.
  std::optional<ChatTemplate> chat_template;
};

}  // namespace wick
