#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/call_parser.h"
#include "chat/reasoning.h"

namespace wick {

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
  /// Adds the rest, once no more text will come. Unless the reply `is_cut_off`, calls in reasoning
  /// that it never closed count as calls.
  void finish(ReplyParts& parts, bool is_cut_off = false);

  /// Whether further text would be ignored.
  bool is_done() const { return calls_ && calls_->is_done(); }
  std::string_view open_call() const { return calls_ ? calls_->open_call() : std::string_view(); }

 private:
  void add(const ReasoningSplitter::Parts& split, ReplyParts& parts);
  void add_reasoning(std::string_view text, ReplyParts& parts);
  void release_reasoning(ReplyParts& parts);

  ReasoningSplitter splitter_;
  std::optional<CallParser> calls_;
  /// Seeks a call in the reasoning, which is withheld from there on: it is only a draft if the
  /// reasoning is closed after all.
  std::optional<MarkerScanner> draft_opener_;
  std::string draft_;
};

/// Turns a reply's text into events, in the order in which they were written.
class ReplyReader {
 public:
  explicit ReplyReader(ReplyParser parser) : parser_(std::move(parser)) {}

  /// What is now certain. `finish` comes with the last text. The reply may be done before that, at
  /// its only call, and then nothing more may be added.
  std::vector<ReplyEvent> add(std::string_view text, std::optional<FinishReason> finish);

 private:
  void emit(ReplyParts parts, std::vector<ReplyEvent>& events);

  ReplyParser parser_;
  bool has_called_ = false;
};

}  // namespace wick
