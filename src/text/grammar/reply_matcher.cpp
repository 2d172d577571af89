#include "text/grammar/reply_matcher.h"

namespace wick::grammar {

ReplyMatcher::ReplyMatcher(const CompiledForm& form, const ConstraintOptions& options)
    : json_(form.rules),
      prefix_(form.prefix),
      suffix_(form.suffix),
      reasoning_(options.reasoning.value_or(ConstraintOptions::Reasoning{})),
      borders_(2, 0) {
  if (options.reasoning && reasoning_.close.empty()) {
    fail("schema: reasoning needs a text that closes it");
  }
  for (std::size_t i = 1; i < reasoning_.close.size(); ++i) {
    borders_.push_back(match_closing(borders_[i], reasoning_.close[i]));
  }
}

ReplyMatcher::Cursor ReplyMatcher::start() const {
  if (reasoning_.is_open) return {.phase = Phase::kReasoning};
  // SentencePiece vocabularies start a text with a space.
  return {.opened = reasoning_.open.empty() ? kAbsent : 0, .blanks_left = 1};
}

bool ReplyMatcher::is_whole(Cursor cursor) {
  if (cursor.phase == Phase::kValue) return suffix_.empty() && json_.finish(cursor.json);
  return cursor.phase == Phase::kSuffix && cursor.matched == suffix_.size();
}

// What opens the reasoning may start as the prefix or the value does, so both are followed.
bool ReplyMatcher::step_beside_opening(Cursor& cursor, char byte, bool is_special) {
  if (byte != reasoning_.open[cursor.opened]) {
    const std::uint8_t blanks = cursor.blanks_left;
    const bool is_alive = step_in_phase(cursor, byte, is_special);
    const bool took_blank = byte == ' ' && cursor.matched == 0 && cursor.blanks_left < blanks;
    if (!took_blank) cursor.opened = kAbsent;
    return is_alive;
  }
  if (++cursor.opened == std::ssize(reasoning_.open)) {
    cursor = {.json = cursor.json, .phase = Phase::kReasoning};
  } else if (!step_in_phase(cursor, byte, is_special)) {
    cursor.phase = Phase::kOpening;
  }
  return true;
}

bool ReplyMatcher::step_in_phase(Cursor& cursor, char byte, bool is_special) {
  switch (cursor.phase) {
    case Phase::kValue: return step_value(cursor, byte, is_special);
    case Phase::kPrefix: return step_prefix(cursor, byte, is_special);
    case Phase::kSuffix:
      if (cursor.matched == suffix_.size()) return false;
      return suffix_[cursor.matched++] == byte;
    case Phase::kReasoning: step_reasoning(cursor, byte); return true;
    default: return false;
  }
}

bool ReplyMatcher::step_prefix(Cursor& cursor, char byte, bool is_special) {
  const bool is_expected = cursor.matched < prefix_.size() && prefix_[cursor.matched] == byte;
  const bool is_blank = byte == ' ' || (byte == '\n' && cursor.has_reasoned);
  if (!is_expected && is_blank && cursor.matched == 0 && cursor.blanks_left > 0) {
    --cursor.blanks_left;
    return true;
  }
  cursor.blanks_left = 0;
  if (cursor.matched < prefix_.size()) {
    ++cursor.matched;
    return is_expected;
  }
  cursor.phase = Phase::kValue;
  cursor.matched = 0;
  json_.begin(cursor.json);
  return step_value(cursor, byte, is_special);
}

bool ReplyMatcher::step_value(Cursor& cursor, char byte, bool is_special) {
  if (cursor.json.depth == 0 && cursor.json.place == JsonMatcher::Place::kInNumber) {
    // Only the suffix shows where a number at the top level ends.
    const JsonMatcher::Cursor before = cursor.json;
    if (!is_special && json_.step(cursor.json, byte)) return true;
    cursor.json = before;
    cursor.phase = Phase::kSuffix;
    return json_.finish(cursor.json) && step_in_phase(cursor, byte, is_special);
  }
  if (is_special || !json_.step(cursor.json, byte)) return false;
  if (JsonMatcher::is_closed(cursor.json)) cursor.phase = Phase::kSuffix;
  return true;
}

void ReplyMatcher::step_reasoning(Cursor& cursor, char byte) const {
  cursor.matched = match_closing(cursor.matched, byte);
  if (cursor.matched < reasoning_.close.size()) return;
  cursor = {.json = cursor.json, .blanks_left = kMaxBlanksAfterReasoning, .has_reasoned = true};
}

std::uint32_t ReplyMatcher::match_closing(std::uint32_t matched, char byte) const {
  while (matched > 0 && reasoning_.close[matched] != byte) matched = borders_[matched];
  return reasoning_.close[matched] == byte ? matched + 1 : 0;
}

}  // namespace wick::grammar
