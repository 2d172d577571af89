#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "chat/call_reader.h"
#include "chat/markers.h"
#include "wick/generator.h"

namespace wick {

/// A reply, or a stretch of one.
struct ReplyParts {
  void add(const ReplyEvent& event);

  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;

  bool operator==(const ReplyParts&) const = default;
};

/// Tells tool calls from content. A call is withheld until it is whole, so that what turns out to
/// be none can still become content.
class CallParser {
 public:
  explicit CallParser(std::shared_ptr<const CallRules> rules);

  void push(char c, ReplyParts& parts);
  void finish(ReplyParts& parts);

  /// Whether the reply has all the calls that it may, so that the rest is ignored.
  bool is_done() const { return state_ == State::done; }
  /// What may be a call, so far and without its marker. Empty outside one.
  std::string_view open_call() const;

 private:
  enum class State : std::uint8_t { text, marked_call, bare_call, done };

  bool is_in_call() const { return state_ == State::marked_call || state_ == State::bare_call; }
  bool is_worth_reading() const;
  void read(bool is_last, ReplyParts& parts);
  /// Returns how much it has taken of `text`.
  std::size_t read_text(std::string_view text, ReplyParts& parts);
  std::size_t settle(CallReading reading, ReplyParts& parts);

  std::shared_ptr<const CallRules> rules_;
  State state_ = State::text;
  MarkerScanner opener_;
  /// What may be calls: their marker with the white space before it, and the rest.
  std::string opening_, withheld_;
  /// From the last reading of `withheld_`.
  std::size_t size_read_ = 0, last_start_ = 0;
  bool has_content_ = false;
  bool follows_call_ = false;
  /// Whether the next character has been tried as the start of a bare call.
  bool has_tried_bare_ = false;
};

}  // namespace wick
