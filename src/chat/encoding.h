#pragma once

#include <vector>

#include "chat/probes.h"
#include "wick/tokenizer.h"

namespace wick {

/// The ids of a prompt that `chat_template` has rendered. A special token, or one that marks a
/// turn, counts only where all of it is the template's own text. Nothing else differs from
/// `encode`.
std::vector<TokenId> encode_prompt(const jinja::TracedText& prompt,
                                   const ProbedTemplate& chat_template, const Tokenizer& tokenizer);

}  // namespace wick
