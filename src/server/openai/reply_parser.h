#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/openai/call_parser.h"
#include "text/reasoning.h"

namespace wick::server::openai {

/// Splits a chat reply into reasoning, content and calls. It reads a character at a time, so the
/// result is the same however the text is cut into pieces.
class ReplyParser {
 public:
  /// Without `calls`, none are sought.
  ReplyParser(Reasoning reasoning, std::shared_ptr<const CallRules> calls);

  /// Drops the white space that comes next.
  void skip_space() { splitter_.skip_space(); }
  /// Adds to `parts` what is now certain.
  void push(std::string_view text, ReplyParts& parts);
  /// Adds the rest, once no more text will come.
  void finish(ReplyParts& parts);

  /// Whether further text would be ignored.
  bool is_done() const { return calls_ && calls_->is_done(); }
  std::string_view open_call() const { return calls_ ? calls_->open_call() : std::string_view(); }

 private:
  void add(const ReasoningSplitter::Parts& split, ReplyParts& parts);

  ReasoningSplitter splitter_;
  std::optional<CallParser> calls_;
};

}  // namespace wick::server::openai
