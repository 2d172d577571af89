#pragma once

#include "chat/call_syntax.h"
#include "chat/conversation.h"
#include "chat/probes.h"
#include "chat/reply_rules.h"

namespace wick {

/// Some models can call tools, though their templates print no tools, or no calls. This writes into
/// the messages what the template would leave out.
Conversation with_tools_told(Conversation conversation, const ProbedTemplate& chat_template,
                             const CallSyntax& syntax);

/// Where a reply is either a call or JSON, a model that knows only of the tools goes on calling
/// them for ever, since masks rule out the prose that it would answer in. So it is told of the
/// schema.
Conversation with_schema_told(Conversation conversation, const ReplyRules& rules);

}  // namespace wick
