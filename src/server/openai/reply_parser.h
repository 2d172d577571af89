#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/openai/call_parser.h"

namespace wick::server::openai {

/// Whether a reply starts with reasoning.
enum class Reasoning : std::uint8_t { none, optional, opened_by_prompt };

/// Splits a chat reply into reasoning, content and calls. It reads a character at a time, so the
/// result is the same however the text is cut into pieces.
class ReplyParser {
 public:
  /// Without `calls`, none are sought.
  ReplyParser(Reasoning reasoning, std::shared_ptr<const CallRules> calls);

  /// Drops the white space that comes next.
  void skip_space() { skips_space_ = true; }
  /// Adds to `parts` what is now certain.
  void push(std::string_view text, ReplyParts& parts);
  /// Adds the rest, once no more text will come.
  void finish(ReplyParts& parts);

  /// Whether further text would be ignored.
  bool is_done() const { return calls_ && calls_->is_done(); }
  std::string_view open_call() const { return calls_ ? calls_->open_call() : std::string_view(); }

 private:
  enum class State : std::uint8_t { start, reasoning, answer };

  void push_start(char c, ReplyParts& parts);
  void push_answer(std::string_view text, ReplyParts& parts);
  void enter(State state);

  State state_;
  /// The white space after a marker is layout.
  bool skips_space_ = false;
  MarkerScanner opener_{kThinkOpen};
  MarkerScanner closer_{kThinkClose};
  std::optional<CallParser> calls_;
};

}  // namespace wick::server::openai
