#pragma once

#include "chat/probes.h"

namespace wick {

/// The first message whose text the template has left out of `prompt`, which it rendered from these
/// messages and variables. Null if there is none. How much of the assistant's own turns a model
/// sees again is up to its template, so they do not count.
const jinja::Value* first_lost_message(const ProbedTemplate& chat_template,
                                       const jinja::List& messages, const jinja::Entries& variables,
                                       const jinja::TracedText& prompt);

}  // namespace wick
