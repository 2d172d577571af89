#include "text/grammar/json_matcher.h"

#include <optional>
#include <utility>

namespace wick::grammar {
namespace {

using Place = JsonMatcher::Place;

/// Whether the reply is nested so deeply that it may hold only what it has to.
bool is_too_deep(const JsonMatcher::Cursor& cursor) { return cursor.depth >= kMaxFreeDepth; }

bool has_room(std::int32_t count, CountRange range, const JsonMatcher::Cursor& cursor) {
  return count < (is_too_deep(cursor) ? range.least : range.most);
}

bool is_json_space(char byte) {
  return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

/// Between two tokens may stand a space, and then a line break and its indentation.
bool take_blank(JsonMatcher::Cursor& cursor, char byte) {
  if (cursor.depth == 0) return false;
  if (cursor.blank == '\n') return (byte == ' ' || byte == '\t') && cursor.indent_left-- > 0;
  const char last = std::exchange(cursor.blank, byte);
  if (byte != '\n') return byte == ' ' ? last == '\0' : byte == '\r' && last != '\r';
  cursor.indent_left =
      static_cast<std::int16_t>(kMaxIndentPerLevel * std::min(cursor.depth, kMaxJsonDepth));
  return true;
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
            .frames_end = cursor.frames_end,
            .written_end = cursor.written_end};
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
  if (is_json_space(byte)) return take_blank(cursor, byte);
  cursor.blank = '\0';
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
  if (type == Type::kNumber) {
    cursor.number = {.begin = cursor.number.begin + cursor.number.size};
    cursor.number.push(byte, digits_);
  }
  if (nests) {
    frames_.resize(cursor.frames_end);
    written_.resize(cursor.written_end);
  }
  const bool is_alive = advance(cursor, opening->place, [&](Reading reading) {
    const ValueId id = take_value(reading, cursor);
    if (id == kAbsent) return;
    const ValueRule& value = rules_->values[id];
    const auto parent = static_cast<std::int32_t>(frames_.size());
    if (nests) frames_.push_back(reading.frame);
    steps_ += std::ssize(value.forms);
    for (const ValueRule::Form& form : value.forms) {
      if (form.type != type || (is_too_deep(cursor) && form.height > value.height)) continue;
      if (type == Type::kNumber && !is_number_alive(form.rule, cursor.number)) continue;
      keep(nests ? Reading{open_frame(form, parent)} : Reading{reading.frame, form.rule});
    }
  });
  if (nests) {
    cursor.frames_end = static_cast<std::uint32_t>(frames_.size());
    cursor.written_end = static_cast<std::uint32_t>(written_.size());
    ++cursor.depth;
  }
  return is_alive;
}

JsonMatcher::Frame JsonMatcher::open_frame(const ValueRule::Form& form, std::int32_t parent) {
  Frame frame{.type = form.type, .rule = form.rule, .parent = parent};
  if (form.type == Type::kObject) {
    const ObjectRule& object = rules_->objects[form.rule];
    frame.missing = object.required_count;
    written_.resize(written_.size() + PropertyBits::words_for(object));
  }
  frame.written_end = static_cast<std::uint32_t>(written_.size());
  return frame;
}

bool JsonMatcher::start_name(Cursor& cursor) {
  cursor.char_count = 0;
  return advance(cursor, Place::kInName, [&](const Reading& reading) {
    if (open_string(reading, cursor).is_alive(0, 0)) keep(reading);
    if (reading.frame.missing > 0) return;
    for (const ObjectRule::Member& other : rules_->objects[reading.frame.rule].others) {
      const std::vector<ValueRule::Form>& forms = rules_->values[other.names].forms;
      steps_ += std::ssize(forms);
      if (!fits(other, room_in(reading.frame, cursor))) continue;
      for (const ValueRule::Form& form : forms) keep({reading.frame, form.rule, 0, other.value});
    }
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
  if (is_name) written_.resize(cursor.written_end);
  const bool is_alive = advance(cursor, is_name ? Place::kBeforeColon : Place::kAfterValue,
                                [&](const Reading& reading) {
                                  const OpenString string = open_string(reading, cursor);
                                  if (string.rule == nullptr) {
                                    end_declared_name(reading.frame, string);
                                  } else if (string.rule->accepts(string.state, string.count)) {
                                    keep({.frame = reading.frame, .value = reading.value});
                                  }
                                });
  if (is_name) cursor.written_end = static_cast<std::uint32_t>(written_.size());
  return is_alive;
}

// Other cursors may share the object's bits, so they are copied.
void JsonMatcher::end_declared_name(Frame frame, const OpenString& name) {
  const std::int32_t index = name.object->named[name.state];
  if (index == kAbsent || !name.may_name(index)) return;
  const std::size_t words = PropertyBits::words_for(*name.object), copy = written_.size();
  written_.resize(copy + words);
  std::copy_n(&written_[frame.written_end - words], words, &written_[copy]);
  written_[copy + index / PropertyBits::kWordBits] |= PropertyBits::bit_of(index);
  frame.written_end = static_cast<std::uint32_t>(written_.size());
  const ObjectRule::Property& property = name.object->properties[index];
  if (property.is_required) --frame.missing;
  keep({.frame = frame, .value = property.value});
}

bool JsonMatcher::step_number(Cursor& cursor, char byte) {
  if (cursor.number.push(byte, digits_)) {
    return advance(cursor, Place::kInNumber, [&](const Reading& reading) {
      if (is_number_alive(reading.scalar, cursor.number)) keep(reading);
    });
  }
  // Most bytes cannot follow a number, whatever it is.
  const bool may_follow = is_json_space(byte) || byte == ',' || byte == ']' || byte == '}';
  return may_follow && end_number(cursor) && step_between_tokens(cursor, byte);
}

bool JsonMatcher::is_number_alive(RuleId id, const NumberText& text) {
  constexpr std::int64_t kStepsToDivide = 50;
  const NumberRule& rule = rules_->numbers[id];
  if (rule.divides()) steps_ += kStepsToDivide;
  return rule.is_alive(text, text.digits(digits_));
}

bool JsonMatcher::end_number(Cursor& cursor) {
  const std::string_view digits = cursor.number.digits(digits_);
  return advance(cursor, Place::kAfterValue, [&](const Reading& reading) {
    if (rules_->numbers[reading.scalar].accepts(cursor.number, digits)) keep({reading.frame});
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

ValueId JsonMatcher::take_value(Reading& reading, const Cursor& cursor) const {
  Frame& frame = reading.frame;
  if (frame.type == Type::kArray) {
    return may_add_item(frame, cursor) ? rules_->arrays[frame.rule].item(frame.count++) : kAbsent;
  }
  if (frame.type != Type::kObject) return Rules::kRoot;
  ++frame.count;
  return reading.value;
}

bool JsonMatcher::may_add_item(const Frame& frame, const Cursor& cursor) const {
  return has_room(frame.count, rules_->arrays[frame.rule].count, cursor);
}

Room JsonMatcher::room_in(const Frame& frame, const Cursor& cursor) const {
  if (!has_room(frame.count + frame.missing, rules_->objects[frame.rule].count, cursor))
    return Room::kNone;
  return is_too_deep(cursor) ? Room::kFlat : Room::kAny;
}

bool JsonMatcher::may_add_other_name(const Frame& frame, const Cursor& cursor) const {
  return frame.missing == 0 && std::ranges::any_of(rules_->objects[frame.rule].others,
                                                   [&](const ObjectRule::Member& other) {
                                                     return fits(other, room_in(frame, cursor));
                                                   });
}

bool JsonMatcher::may_close(const Frame& frame) const {
  if (frame.type == Type::kArray) return frame.count >= rules_->arrays[frame.rule].count.least;
  return frame.missing == 0 && frame.count >= rules_->objects[frame.rule].count.least;
}

OpenString JsonMatcher::open_string(const Reading& reading, const Cursor& cursor) const {
  if (reading.scalar != kAbsent) {
    const StringRule& rule = rules_->strings[reading.scalar];
    return {&rule.automaton(), reading.state, cursor.char_count, &rule};
  }
  const Frame& frame = reading.frame;
  const ObjectRule& object = rules_->objects[frame.rule];
  return {.automaton = &object.names,
          .state = reading.state,
          .count = cursor.char_count,
          .object = &object,
          .written = {written_.data() + (frame.written_end - PropertyBits::words_for(object))},
          .required_so_far = object.required_count - frame.missing,
          .room = room_in(frame, cursor)};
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
  cursor.frames_end = cursor.written_end = 0;
  for (const Reading& reading : readings_) {
    cursor.frames_end = std::max<std::uint32_t>(cursor.frames_end, reading.frame.parent + 1);
    cursor.written_end = std::max(cursor.written_end, reading.frame.written_end);
  }
  if (cursor.place != Place::kInNumber) cursor.number = {};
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
