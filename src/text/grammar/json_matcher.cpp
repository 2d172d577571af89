#include "text/grammar/json_matcher.h"

#include <optional>

namespace wick::grammar {
namespace {

using Place = JsonMatcher::Place;

/// Whether the reply is nested so deeply that it may hold only what it has to.
bool is_too_deep(const JsonMatcher::Cursor& cursor) { return cursor.depth >= kMaxFreeDepth; }

/// Between two tokens stands nothing, one space, or a line break and its indentation.
bool take_blank(JsonMatcher::Cursor& cursor, char byte) {
  if (cursor.depth == 0) return false;
  if (cursor.indent_left != kAbsent) return byte != '\n' && cursor.indent_left-- > 0;
  cursor.indent_left =
      static_cast<std::int16_t>(byte == '\n' ? kMaxIndentPerLevel * cursor.depth : 0);
  return byte != '\t';
}

struct Opening {
  Type type;
  Place place;
  const char* word = nullptr;
};

std::optional<Opening> opening_of(char byte) {
  switch (byte) {
    case '"': return Opening{Type::kString, Place::kInString};
    case '[': return Opening{Type::kArray, Place::kArrayStart};
    case '{': return Opening{Type::kObject, Place::kObjectStart};
    case 'n': return Opening{Type::kNull, Place::kInWord, "ull"};
    case 't': return Opening{Type::kTrue, Place::kInWord, "rue"};
    case 'f': return Opening{Type::kFalse, Place::kInWord, "alse"};
    default:
      if (byte != '-' && (byte < '0' || byte > '9')) return std::nullopt;
      return Opening{Type::kNumber, Place::kInNumber};
  }
}

}  // namespace

template <typename Follow>
bool JsonMatcher::advance(Cursor& cursor, Place place, Follow follow) {
  kept_begin_ = cursor.readings_end;
  readings_.resize(kept_begin_);
  steps_ += cursor.readings_end - cursor.readings_begin;
  for (std::size_t i = cursor.readings_begin; i < kept_begin_; ++i) follow(Reading(readings_[i]));
  cursor.readings_begin = cursor.readings_end;
  cursor.readings_end = static_cast<std::uint32_t>(readings_.size());
  cursor.place = place;
  return readings_.size() > kept_begin_;
}

// Readings that have split stay next to each other, so they meet here when their value ends. Each
// can be completed by itself, so dropping some never leads to a dead end.
void JsonMatcher::keep(const Reading& reading) {
  const std::size_t kept = readings_.size() - kept_begin_;
  if (kept == 0 || (kept < width_ && readings_.back() != reading)) readings_.push_back(reading);
}

void JsonMatcher::begin(Cursor& cursor) {
  readings_.resize(cursor.readings_end);
  readings_.emplace_back();
  cursor = {.readings_begin = cursor.readings_end,
            .readings_end = cursor.readings_end + 1,
            .frames_end = cursor.frames_end};
}

bool JsonMatcher::step(Cursor& cursor, char byte) {
  switch (cursor.place) {
    case Place::kInName:
    case Place::kInString: return step_string(cursor, byte);
    case Place::kInNumber: return step_number(cursor, byte);
    case Place::kInWord:
      if (byte != *cursor.word++) return false;
      if (*cursor.word == '\0') cursor.place = Place::kAfterValue;
      return true;
    default: return step_between_tokens(cursor, byte);
  }
}

bool JsonMatcher::finish(Cursor& cursor) {
  return cursor.depth == 0 &&
         (cursor.place == Place::kInNumber ? end_number(cursor) : is_closed(cursor));
}

bool JsonMatcher::step_between_tokens(Cursor& cursor, char byte) {
  if (byte == ' ' || byte == '\n' || byte == '\t') return take_blank(cursor, byte);
  cursor.indent_left = kAbsent;
  switch (cursor.place) {
    case Place::kArrayStart:
      return byte == ']' ? close(cursor, Type::kArray) : start_value(cursor, byte);
    case Place::kObjectStart:
      if (byte == '}') return close(cursor, Type::kObject);
      [[fallthrough]];
    case Place::kBeforeName: return byte == '"' && start_name(cursor);
    case Place::kBeforeColon: cursor.place = Place::kBeforeValue; return byte == ':';
    case Place::kAfterValue:
      if (byte == ',') return cursor.depth > 0 && separate(cursor);
      return (byte == ']' || byte == '}') &&
             close(cursor, byte == ']' ? Type::kArray : Type::kObject);
    default: return start_value(cursor, byte);
  }
}

bool JsonMatcher::start_value(Cursor& cursor, char byte) {
  const std::optional<Opening> opening = opening_of(byte);
  if (!opening) return false;
  const Type type = opening->type;
  const bool nests = type == Type::kArray || type == Type::kObject;
  cursor.word = opening->word;
  cursor.char_count = 0;
  cursor.number = {};
  cursor.number.push(byte);
  frames_.resize(cursor.frames_end);
  const bool is_alive = advance(cursor, opening->place, [&](Reading reading) {
    const ValueId id = take_value(reading.frame, cursor);
    if (id == kAbsent) return;
    const ValueRule& value = rules_->values[id];
    const auto parent = static_cast<std::int32_t>(frames_.size());
    if (nests) frames_.push_back(reading.frame);
    steps_ += std::ssize(value.forms);
    for (const ValueRule::Form& form : value.forms) {
      if (form.type != type || (is_too_deep(cursor) && form.height > value.height)) continue;
      if (type == Type::kNumber && !rules_->numbers[form.rule].is_alive(cursor.number)) continue;
      keep(nests ? Reading{{type, form.rule, 0, parent}} : Reading{reading.frame, form.rule});
    }
  });
  cursor.frames_end = static_cast<std::uint32_t>(frames_.size());
  if (nests) ++cursor.depth;
  return is_alive;
}

bool JsonMatcher::start_name(Cursor& cursor) {
  cursor.char_count = 0;
  return advance(cursor, Place::kInName, [&](const Reading& reading) {
    if (open_string(reading, cursor).is_alive(0, 0)) keep(reading);
    if (!may_add_other_name(reading.frame, cursor)) return;
    const ValueRule& names = rules_->values[rules_->objects[reading.frame.rule].other_names];
    steps_ += std::ssize(names.forms);
    for (const ValueRule::Form& form : names.forms) keep({reading.frame, form.rule});
  });
}

bool JsonMatcher::step_string(Cursor& cursor, char byte) {
  const CharReader::Result result = cursor.chars.push(byte);
  if (result == CharReader::Result::kInvalid) return false;
  if (result == CharReader::Result::kClosed) return end_string(cursor);
  if (result == CharReader::Result::kPartial) {
    const Candidates candidates = cursor.chars.candidates();
    return advance(cursor, cursor.place, [&](const Reading& reading) {
      const OpenString string = open_string(reading, cursor);
      const auto takes = [&](CodeRange codes) { return string.takes_any(codes); };
      if (std::ranges::any_of(candidates.ranges(), takes)) keep(reading);
    });
  }
  ++cursor.char_count;
  return advance(cursor, cursor.place, [&](Reading reading) {
    const OpenString string = open_string(reading, cursor);
    reading.state = string.automaton->next(reading.state, cursor.chars.code());
    if (reading.state != kAbsent && string.is_alive(reading.state, string.count)) keep(reading);
  });
}

bool JsonMatcher::end_string(Cursor& cursor) {
  const bool is_name = cursor.place == Place::kInName;
  return advance(cursor, is_name ? Place::kBeforeColon : Place::kAfterValue, [&](Reading reading) {
    const OpenString string = open_string(reading, cursor);
    if (string.rule == nullptr) {
      const std::int32_t property = string.object->named[string.state];
      if (property < string.first || property > string.last) return;
      reading.frame.index = property + 1;
    } else {
      if (!string.rule->accepts(string.state, string.count)) return;
      if (is_name) reading.frame.index = rules_->objects[reading.frame.rule].size() + 1;
    }
    keep({reading.frame});
  });
}

bool JsonMatcher::step_number(Cursor& cursor, char byte) {
  if (cursor.number.push(byte)) {
    return advance(cursor, Place::kInNumber, [&](const Reading& reading) {
      if (rules_->numbers[reading.scalar].is_alive(cursor.number)) keep(reading);
    });
  }
  return end_number(cursor) && step_between_tokens(cursor, byte);
}

bool JsonMatcher::end_number(Cursor& cursor) {
  return advance(cursor, Place::kAfterValue, [&](const Reading& reading) {
    if (rules_->numbers[reading.scalar].accepts(cursor.number)) keep({reading.frame});
  });
}

bool JsonMatcher::separate(Cursor& cursor) {
  const bool is_array = readings_[cursor.readings_begin].frame.type == Type::kArray;
  return advance(cursor, is_array ? Place::kBeforeValue : Place::kBeforeName,
                 [&](const Reading& reading) {
                   if (is_array ? may_add_item(reading.frame, cursor)
                                : open_string(reading, cursor).is_alive(0, 0) ||
                                      may_add_other_name(reading.frame, cursor)) {
                     keep(reading);
                   }
                 });
}

bool JsonMatcher::close(Cursor& cursor, Type type) {
  --cursor.depth;
  return advance(cursor, Place::kAfterValue, [&](const Reading& reading) {
    const Frame& frame = reading.frame;
    if (frame.type == type && may_close(frame)) keep({frames_[frame.parent]});
  });
}

ValueId JsonMatcher::take_value(Frame& frame, const Cursor& cursor) const {
  if (frame.type == Type::kArray) {
    return may_add_item(frame, cursor) ? rules_->arrays[frame.rule].item(frame.index++) : kAbsent;
  }
  if (frame.type != Type::kObject) return Rules::kRoot;
  const ObjectRule& object = rules_->objects[frame.rule];
  return frame.index > object.size() ? object.other_values
                                     : object.properties[frame.index - 1].value;
}

bool JsonMatcher::may_add_item(const Frame& frame, const Cursor& cursor) const {
  const CountRange count = rules_->arrays[frame.rule].count;
  return frame.index < (is_too_deep(cursor) ? count.least : count.most);
}

bool JsonMatcher::may_add_other_name(const Frame& frame, const Cursor& cursor) const {
  return rules_->objects[frame.rule].other_names != kAbsent && may_close(frame) &&
         !is_too_deep(cursor);
}

bool JsonMatcher::may_close(const Frame& frame) const {
  if (frame.type == Type::kArray) return frame.index >= rules_->arrays[frame.rule].count.least;
  const ObjectRule& object = rules_->objects[frame.rule];
  return object.next_required[std::min(frame.index, object.size())] == object.size();
}

OpenString JsonMatcher::open_string(const Reading& reading, const Cursor& cursor) const {
  if (reading.scalar != kAbsent) {
    const StringRule& rule = rules_->strings[reading.scalar];
    return {&rule.automaton(), reading.state, cursor.char_count, &rule};
  }
  const ObjectRule& object = rules_->objects[reading.frame.rule];
  const std::int32_t next = std::min(reading.frame.index, object.size());
  const std::int32_t last = object.next_required[next];
  return {&object.names, reading.state, cursor.char_count,
          nullptr,       &object,       is_too_deep(cursor) ? last : next,
          last};
}

std::vector<OpenString> JsonMatcher::open_strings(const Cursor& cursor) const {
  std::vector<OpenString> strings;
  const bool is_inside = cursor.place == Place::kInName || cursor.place == Place::kInString;
  if (!is_inside || !cursor.chars.is_between_chars()) return strings;
  for (std::size_t i = cursor.readings_begin; i < cursor.readings_end; ++i) {
    strings.push_back(open_string(readings_[i], cursor));
  }
  return strings;
}

void JsonMatcher::commit(Cursor& cursor) {
  readings_.resize(cursor.readings_end);
  readings_.erase(readings_.begin(), readings_.begin() + cursor.readings_begin);
  cursor.readings_begin = 0;
  cursor.readings_end = static_cast<std::uint32_t>(readings_.size());
  // All readings are equally deep, so the frames that have been closed lie on top.
  std::int32_t top = kAbsent;
  for (const Reading& reading : readings_) top = std::max(top, reading.frame.parent);
  cursor.frames_end = top + 1;
}

bool JsonMatcher::narrow(Cursor& cursor) {
  constexpr std::size_t kFactor = 8;
  if (width_ == 1) return false;
  width_ = std::max<std::size_t>(width_ / kFactor, 1);
  cursor.readings_end =
      std::min(cursor.readings_end, cursor.readings_begin + static_cast<std::uint32_t>(width_));
  return true;
}

}  // namespace wick::grammar
