#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "chat/call_syntax.h"
#include "wick/chat.h"

namespace wick {

struct CallRules {
  CallSyntax syntax;
  /// The parameters of each tool, by its name.
  std::map<std::string, OrderedJson> tools;
  /// Whether the first call ends the reply.
  bool single = false;
  /// A call of one of these stays text.
  std::set<std::string> barred;
};

struct CallReading {
  /// If there are none, the text only looked like a call.
  std::vector<ToolCall> calls;
  /// How much of the text they take.
  std::size_t size = 0;
  /// Whether all this holds only if the text ends here.
  bool needs_more = false;
  /// Where the last call starts, which may be unfinished.
  std::size_t last_start = 0;
};

/// Reads the calls at the start of `text`, which follows their opening marker.
CallReading read_calls(std::string_view text, const CallRules& rules);

}  // namespace wick
