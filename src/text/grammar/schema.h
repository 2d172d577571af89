#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/numbers.h"
#include "text/grammar/rigor.h"
#include "text/grammar/string_rule.h"

namespace wick::grammar {

using SchemaId = std::int32_t;

enum class Type : std::uint8_t { kNull, kTrue, kFalse, kNumber, kString, kArray, kObject };

/// A bit for each Type.
using Types = unsigned;

constexpr Types bit(Type type) { return 1U << static_cast<unsigned>(type); }

inline constexpr Types kAllTypes = 2 * bit(Type::kObject) - 1;

/// The keywords of one subschema, checked. Names and bounds point into the JSON that was read.
struct Schema {
  /// Where it stands: `step` below `parent`.
  SchemaId parent = kAbsent;
  std::string step;

  /// Schemas that hold for the same value as well.
  std::vector<SchemaId> all_of;
  /// If there are any, the schema is a choice and has no other keywords.
  std::vector<SchemaId> any_of;
  /// Whether only one of them may hold.
  bool is_exclusive = false;
  /// False if it asks no more than `all_of` does.
  bool constrains = false;

  Types types = kAllTypes;
  bool is_integer = false;
  std::vector<NumberBound> bounds;
  std::optional<Step> multiple_of;

  CountRange length;
  std::vector<std::shared_ptr<const Automaton>> strings;

  CountRange item_count;
  std::vector<SchemaId> prefix_items;
  SchemaId items = kAbsent;

  std::optional<std::vector<std::pair<std::string_view, SchemaId>>> properties;
  std::vector<std::string_view> required;
  std::vector<std::pair<std::shared_ptr<const Automaton>, SchemaId>> pattern_properties;
  SchemaId additional_properties = kAbsent;
  SchemaId unevaluated_properties = kAbsent;
  SchemaId property_names = kAbsent;
  CountRange property_count;
  /// Whether a keyword that has been relaxed may declare properties.
  bool has_unknown_names = false;
};

/// A schema and its subschemas. References to them last while more are added.
class Schemas {
 public:
  static constexpr SchemaId kRoot = 0;

  Schemas(Rigor rigor, Budget& budget) : rigor_(rigor), budget_(budget) {}

  Rigor rigor() const { return rigor_; }
  Schema& operator[](SchemaId id) { return schemas_[id]; }
  const Schema& operator[](SchemaId id) const { return schemas_[id]; }
  SchemaId size() const { return static_cast<SchemaId>(schemas_.size()); }

  SchemaId add(Schema schema);
  /// Such as "#/properties/name", fit for a message.
  std::string path(SchemaId id) const;
  [[noreturn]] void refuse(SchemaId id, std::string_view keyword, std::string_view reason) const;
  /// For a keyword that masks cannot hold.
  void refuse_if_strict(SchemaId id, std::string_view keyword, std::string_view reason) const {
    if (rigor_ == Rigor::kStrict) refuse(id, keyword, reason);
  }
  /// Throws if a schema is defined by itself before any array or object opens.
  void check_indirection() const;

 private:
  int measure_indirection(SchemaId id, int depth, std::vector<int>& lengths) const;

  Rigor rigor_;
  Budget& budget_;
  std::deque<Schema> schemas_;
};

}  // namespace wick::grammar
