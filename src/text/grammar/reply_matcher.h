#pragma once

#include <string>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/grammar/json_matcher.h"

namespace wick::grammar {

/// Reads a whole reply a byte at a time: reasoning, prefix, value and suffix. Its cursors behave
/// as a JsonMatcher's do.
class ReplyMatcher {
 public:
  enum class Phase : std::uint8_t {
    kOpening,  // The text so far can only be the start of what opens the reasoning.
    kReasoning,
    kPrefix,
    kValue,
    kSuffix,
  };

  struct Cursor {
    JsonMatcher::Cursor json;
    /// How much there is of the text that ends this phase.
    std::uint32_t matched = 0;
    /// How much there is of the text that opens the reasoning, or kAbsent if it cannot come.
    std::int32_t opened = kAbsent;
    Phase phase = Phase::kPrefix;
    /// The white space that may still stand before the prefix.
    std::uint8_t blanks_left = 0;
    bool has_reasoned = false;
  };

  ReplyMatcher(const CompiledForm& form, const ConstraintOptions& options);

  Cursor start() const;
  /// `is_special` if the byte is from a special token. Spoils the cursor if it returns false.
  bool step(Cursor& cursor, char byte, bool is_special) {
    if (cursor.opened != kAbsent) return step_beside_opening(cursor, byte, is_special);
    return step_in_phase(cursor, byte, is_special);
  }
  /// Whether the reply may end here.
  bool is_whole(Cursor cursor);

  JsonMatcher& json() { return json_; }

 private:
  bool step_beside_opening(Cursor& cursor, char byte, bool is_special);
  bool step_in_phase(Cursor& cursor, char byte, bool is_special);
  bool step_prefix(Cursor& cursor, char byte, bool is_special);
  bool step_value(Cursor& cursor, char byte, bool is_special);
  void step_reasoning(Cursor& cursor, char byte) const;
  /// How much of the closing text there is after one more byte, by Knuth, Morris and Pratt.
  std::uint32_t match_closing(std::uint32_t matched, char byte) const;

  JsonMatcher json_;
  std::string prefix_;
  std::string suffix_;
  ConstraintOptions::Reasoning reasoning_;
  /// For each start of the closing text, the longest shorter one that ends it.
  std::vector<std::uint32_t> borders_;
};

}  // namespace wick::grammar
