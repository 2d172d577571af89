#pragma once

#include <vector>

#include "chat/reply_rules.h"
#include "tasks/generate/generation_service.h"

namespace wick {

/// Makes a reply to each prompt on the caller's thread, all of them together. A plain prompt has
/// only its ids. Nothing runs unless every prompt is sound.
std::vector<Completion> make_replies(GenerationService& service, std::vector<ChatPrompt> prompts,
                                     const ReplyRules& rules, const GenerateOptions& options);

/// Calls `visit(index)` for each of a batch, and has an error say which prompt is to blame.
void for_each_prompt(std::size_t count, const std::function<void(std::size_t)>& visit);

}  // namespace wick
