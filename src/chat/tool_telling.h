#pragma once

#include "chat/call_syntax.h"
#include "chat/conversation.h"
#include "chat/probes.h"

namespace wick {

/// Some models can call tools, though their templates print no tools, or no calls. This writes into
/// the messages what the template would leave out.
Conversation with_tools_told(Conversation conversation, const ProbedTemplate& chat_template,
                             const CallSyntax& syntax);

}  // namespace wick
