#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "text/grammar/char_reader.h"
#include "text/grammar/open_string.h"

namespace wick::grammar {

/// Reads JSON a byte at a time, and takes only bytes after which a valid value can be completed.
///
/// JSON's syntax is deterministic, so a cursor holds it once. What the schema makes of the text is
/// not, so a cursor has several readings. These lie on stacks that the matcher owns: a step from a
/// copy of a cursor leaves that cursor intact, and spoils those that earlier copies have led to.
class JsonMatcher {
 public:
  enum class Place : std::uint8_t {
    kBeforeValue,
    kArrayStart,
    kObjectStart,
    kBeforeName,
    kBeforeColon,
    kAfterValue,
    kInName,
    kInString,
    kInNumber,
    kInWord,
  };

  struct Cursor {
    NumberText number;
    /// What is missing of true, false or null.
    const char* word = nullptr;
    CharReader chars;
    std::int32_t char_count = 0;
    std::uint32_t readings_begin = 0;
    std::uint32_t readings_end = 0;
    std::uint32_t frames_end = 0;
    std::uint32_t written_end = 0;
    std::int32_t depth = 0;
    /// How much indentation may still follow, once this gap between tokens has a line break.
    std::int16_t indent_left = 0;
    /// The last white space in this gap, not counting indentation.
    char blank = '\0';
    Place place = Place::kBeforeValue;
  };

  explicit JsonMatcher(std::shared_ptr<const Rules> rules) : rules_(std::move(rules)) {}

  /// Starts a value. White space is up to the caller, before it and after it.
  void begin(Cursor& cursor);
  /// If these return false, the cursor is spoilt.
  bool step(Cursor& cursor, char byte);
  bool finish(Cursor& cursor);
  static bool is_closed(const Cursor& cursor) {
    return cursor.depth == 0 && cursor.place == Place::kAfterValue;
  }

  /// Gives up all other cursors, and frees their memory.
  void commit(Cursor& cursor);

  /// For each reading, if the cursor is inside a string and between its characters. They last
  /// until the next step.
  std::vector<OpenString> open_strings(const Cursor& cursor) const;

  /// How many readings have been stepped.
  std::int64_t steps() const { return steps_; }
  /// From now on follows fewer readings. Returns false if there was only room for one.
  bool narrow(Cursor& cursor);

 private:
  /// An open array or object, or the top level.
  struct Frame {
    Type type = Type::kNull;
    RuleId rule = kAbsent;
    /// The items or properties so far.
    std::int32_t count = 0;
    /// Its place in `frames_`.
    std::int32_t parent = kAbsent;
    /// The required properties that are yet to come.
    std::int32_t missing = 0;
    /// Where an object's PropertyBits end in `written_`. Those of outer objects lie before.
    std::uint32_t written_end = 0;

    bool operator==(const Frame&) const = default;
  };

  struct Reading {
    Frame frame;
    /// The rule of an open string or number. A declared name has none.
    RuleId scalar = kAbsent;
    StateId state = 0;
    /// From a name to its value: what that may be.
    ValueId value = kAbsent;

    bool operator==(const Reading&) const = default;
  };

  /// Replaces the cursor's readings with those that `follow` keeps for each.
  template <typename Follow>
  bool advance(Cursor& cursor, Place place, Follow follow);
  void keep(const Reading& reading);

  bool step_between_tokens(Cursor& cursor, char byte);
  bool step_string(Cursor& cursor, char byte);
  bool step_number(Cursor& cursor, char byte);
  bool start_value(Cursor& cursor, char byte);
  Frame open_frame(const ValueRule::Form& form, std::int32_t parent);
  bool start_name(Cursor& cursor);
  bool end_string(Cursor& cursor);
  void end_declared_name(Frame frame, const OpenString& name);
  bool is_number_alive(RuleId id, const NumberText& text);
  bool end_number(Cursor& cursor);
  bool separate(Cursor& cursor);
  bool close(Cursor& cursor, Type type);

  /// The value that comes next, which is counted in the reading's frame; or kAbsent.
  ValueId take_value(Reading& reading, const Cursor& cursor) const;
  bool may_add_item(const Frame& frame, const Cursor& cursor) const;
  Room room_in(const Frame& frame, const Cursor& cursor) const;
  bool may_add_other_name(const Frame& frame, const Cursor& cursor) const;
  bool may_close(const Frame& frame) const;
  OpenString open_string(const Reading& reading, const Cursor& cursor) const;

  std::shared_ptr<const Rules> rules_;
  std::vector<Reading> readings_;
  std::vector<Frame> frames_;
  std::vector<PropertyBits::Word> written_;
  std::string digits_;
  std::size_t kept_begin_ = 0;  // Where the readings start that `keep` adds to.
  std::size_t width_ = kMaxAlternatives;
  std::int64_t steps_ = 0;
};

}  // namespace wick::grammar
