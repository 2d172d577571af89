#pragma once

#include <string>
#include <vector>

#include "text/grammar/schema.h"

// A schema in the form that matching needs. Whatever these rules let a reply start can be finished.
namespace wick::grammar {

/// An index into the rules of one kind.
using RuleId = std::int32_t;
using ValueId = std::int32_t;

/// The forms that a value may take.
struct ValueRule {
  struct Form {
    Type type;
    RuleId rule = kAbsent;
    /// How deeply the flattest such value is nested, or kEndless if there is none.
    std::int32_t height = kEndless;
  };

  std::vector<Form> forms;
  /// The least of the forms'.
  std::int32_t height = kEndless;
};

struct ArrayRule {
  CountRange count;
  std::vector<ValueId> prefix;
  ValueId rest = kAbsent;

  ValueId item(std::int32_t index) const {
    return index < std::ssize(prefix) ? prefix[index] : rest;
  }
};

/// Declared properties come once each. The required ones keep their order, so that a schema can ask
/// for reasons before an answer; an optional one may come anywhere, or passing it would lose it.
/// Others come last, since a model that is free to make up names might never hit on the required.
struct ObjectRule {
  struct Member {
    /// The strings that it may be named. A declared name has this only if it has to be checked.
    ValueId names = kAbsent;
    ValueId value = kAbsent;
    /// Whether the flattest such object may have it.
    bool is_flat = false;
  };

  struct Property : Member {
    std::string name;
    bool is_required = false;
    /// How many of those before it are required.
    std::int32_t required_before = 0;
  };

  std::vector<Property> properties;
  /// No name belongs to two of these.
  std::vector<Member> others;
  CountRange count;
  std::int32_t required_count = 0;

  Automaton names;
  /// By state of `names`: the properties whose names start so, in order, and the one named so.
  std::vector<std::vector<std::int32_t>> starting;
  std::vector<std::int32_t> named;

  std::int32_t size() const { return static_cast<std::int32_t>(properties.size()); }
};

struct Rules {
  static constexpr ValueId kRoot = 0;

  std::vector<ValueRule> values;
  std::vector<NumberRule> numbers;
  std::vector<StringRule> strings;
  std::vector<ArrayRule> arrays;
  std::vector<ObjectRule> objects;
};

/// Rules that may still hold values that cannot be.
struct Draft {
  /// The values that two branches of a `oneOf` share.
  struct Overlap {
    ValueId value;
    SchemaId choice;
    std::size_t first_branch;
    std::size_t second_branch;
  };

  Rules rules;
  /// For each value, a schema to blame.
  std::vector<SchemaId> origins;
  std::vector<Overlap> overlaps;
};

/// Merges the schemas that hold for each value, and multiplies out their choices.
Draft combine(Schemas& schemas, Budget& budget);
/// Removes what no value satisfies. Throws if that is all, or if a `oneOf` is ambiguous.
Rules settle(Draft draft, const Schemas& schemas, Budget& budget);

}  // namespace wick::grammar
