#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "chat/call_syntax.h"
#include "chat/marker_scanner.h"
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

struct CallRules {
  CallSyntax syntax;
  std::set<std::string> names;
  /// Whether the first call ends the reply.
  bool single = false;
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
  enum class State : std::uint8_t { text, opened, object, closing, done };

  /// What may be a call.
  struct Candidate {
    /// All of it, with its markers.
    std::string text;
    /// Where its marker ends, where its object starts, and where the last object within that
    /// starts and ends.
    std::size_t head = 0, begin = 0, inner_begin = 0, inner_end = 0;
    int depth = 0;
    bool in_string = false;
    bool escaped = false;
    std::optional<ToolCall> call;
  };

  bool is_bare() const { return rules_->syntax.is_bare(); }
  bool continues_head(char c) const;
  void push_text(char c, ReplyParts& parts);
  void push_object(char c, ReplyParts& parts);
  void push_closing(char c, ReplyParts& parts);
  std::optional<ToolCall> read_call() const;
  std::optional<ToolCall> read_object_call() const;
  void accept(ReplyParts& parts);
  void reject(ReplyParts& parts);

  std::shared_ptr<const CallRules> rules_;
  State state_ = State::text;
  MarkerScanner opener_;
  Candidate candidate_;
  /// How much of the closing marker has come.
  std::size_t closed_ = 0;
  bool has_content_ = false;
  bool follows_call_ = false;
};

}  // namespace wick
