#pragma once

#include "text/grammar/rules.h"

namespace wick::grammar {

/// Which of an object's declared properties a reply has: a bit for each.
struct PropertyBits {
  using Word = std::uint64_t;
  static constexpr std::int32_t kWordBits = 64;

  static std::int32_t words_for(const ObjectRule& object) {
    return (object.size() + kWordBits - 1) / kWordBits;
  }
  static Word bit_of(std::int32_t property) { return Word{1} << (property % kWordBits); }

  bool has(std::int32_t property) const {
    return (words[property / kWordBits] & bit_of(property)) != 0;
  }

  const Word* words = nullptr;
};

/// Which members an object has room for, beside its required ones.
enum class Room : std::uint8_t { kNone, kFlat, kAny };

inline bool fits(const ObjectRule::Member& member, Room room) {
  return room == Room::kAny || (room == Room::kFlat && member.is_flat);
}

/// A string that a reply is in the middle of: a value, or the name of a property.
struct OpenString {
  const Automaton* automaton;
  StateId state;
  /// The characters so far.
  std::int32_t count;
  /// If this is null, the string names one of the properties of `object`.
  const StringRule* rule = nullptr;
  const ObjectRule* object = nullptr;
  PropertyBits written;
  std::int32_t required_so_far = 0;
  Room room = Room::kNone;

  bool may_name(std::int32_t index) const {
    const ObjectRule::Property& property = object->properties[index];
    if (property.is_required) return property.required_before == required_so_far;
    return !written.has(index) && fits(property, room);
  }

  /// Whether it can be completed, once it has reached `target` and `length`.
  bool is_alive(StateId target, std::int32_t length) const {
    if (rule != nullptr) return rule->is_alive(target, length);
    return std::ranges::any_of(object->starting[target],
                               [&](std::int32_t i) { return may_name(i); });
  }

  /// Whether one of these characters may come next.
  bool takes_any(CodeRange codes) const {
    for (const Automaton::Edge& edge : automaton->edges_from(state, codes.first)) {
      if (edge.codes.first > codes.last) break;
      if (is_alive(edge.target, count + 1)) return true;
    }
    return false;
  }
};

}  // namespace wick::grammar
