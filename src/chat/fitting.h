#pragma once

#include "chat/conversation.h"
#include "chat/probes.h"

namespace wick {

/// Renders a conversation, rewritten only where the template would refuse it or lose a part of it.
/// Throws if a message would be lost even so.
jinja::TracedText render_fitted(const ProbedTemplate& chat_template,
                                const Conversation& conversation);

}  // namespace wick
