#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/numbers.h"
#include "text/grammar/string_rule.h"

namespace wick::grammar {

using SchemaId = std::int32_t;

enum class Type : std::uint8_t { kNull, kTrue, kFalse, kNumber, kString, kArray, kObject };

/// A bit for each Type.
using Types = unsigned;

constexpr Types bit(Type type) { return 1U << static_cast<unsigned>(type); }

inline constexpr Types kAllTypes = 2 * bit(Type::kObject) - 1;

/// The keywords of one subschema, checked. Names point into the JSON that they were read from.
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
  NumberRule numbers;
  CountRange length;
  std::vector<std::shared_ptr<const Automaton>> strings;

  CountRange item_count;
  std::vector<SchemaId> prefix_items;
  SchemaId items = kAbsent;

  std::optional<std::vector<std::pair<std::string_view, SchemaId>>> properties;
  std::vector<std::string_view> required;
  SchemaId additional_properties = kAbsent;
  SchemaId property_names = kAbsent;
};

/// A schema and its subschemas. References to them last while more are added.
class Schemas {
 public:
  static constexpr SchemaId kRoot = 0;

  explicit Schemas(Budget& budget) : budget_(budget) {}

  Schema& operator[](SchemaId id) { return schemas_[id]; }
  const Schema& operator[](SchemaId id) const { return schemas_[id]; }
  SchemaId size() const { return static_cast<SchemaId>(schemas_.size()); }

  SchemaId add(Schema schema);
  /// Such as "#/properties/name", fit for a message.
  std::string path(SchemaId id) const;
  [[noreturn]] void refuse(SchemaId id, std::string_view keyword, std::string_view reason) const;
  /// Throws if a schema is defined by itself before any array or object opens.
  void check_indirection() const;

 private:
  int measure_indirection(SchemaId id, int depth, std::vector<int>& lengths) const;

  Budget& budget_;
  std::deque<Schema> schemas_;
};

}  // namespace wick::grammar
