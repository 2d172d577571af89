#pragma once

#include <deque>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <tuple>

#include "text/grammar/pattern.h"
#include "text/grammar/schema.h"

namespace wick::grammar {

/// Reads a JSON Schema from a queue, so that neither nesting nor references take up the stack.
class SchemaReader {
 public:
  SchemaReader(Rigor rigor, Budget& budget) : budget_(budget), schemas_(rigor, budget) {}

  /// Throws if a keyword is faulty or cannot be held, unless the rigor relaxes it.
  Schemas read(const OrderedJson& root) &&;

 private:
  /// What "#" means: the root, or the nearest schema with an `$id`.
  struct Base {
    const OrderedJson* json = nullptr;
    SchemaId id = kAbsent;
  };

  enum class Role {
    kSchema,
    /// A schema for names. Generators describe a map's numeric keys as if they were numbers.
    kNames,
    /// The one value that is allowed, and no schema.
    kLiteral,
  };

  struct Task {
    const OrderedJson* json = nullptr;
    Base base;
    Role role = Role::kSchema;
    SchemaId id = kAbsent;
  };

  /// Thrown to leave out the current keyword, or what is left of it.
  struct Relaxed {};

  Schema& schema() { return schemas_[current_.id]; }
  /// A keyword beside the current one, or null.
  const OrderedJson& sibling(const char* keyword) const;

  // In schema_reader.cpp: finding the subschemas.
  SchemaId enqueue(Task task, SchemaId parent, std::string step);
  SchemaId child(const OrderedJson& json, std::string_view name = "");
  std::vector<SchemaId> children(const OrderedJson& list);
  void read_keywords(const OrderedJson& json);
  void read_keyword(const OrderedJson& value);
  bool read_applicator(const OrderedJson& value);
  void open_intersected_objects(const OrderedJson& parts);
  void add_choice(std::vector<SchemaId> branches);
  SchemaId add_part(Schema part);

  // In literals.cpp.
  SchemaId literal(const OrderedJson& value);
  void read_literal(const OrderedJson& value);
  void read_enum(std::span<const OrderedJson> values);
  void read_not(const OrderedJson& value);

  // In references.cpp.
  static bool has_own_id(const OrderedJson& json);
  SchemaId resolve(std::string_view reference);
  void index_names();
  const OrderedJson* find_named(const OrderedJson* base, std::string_view name);
  const OrderedJson* follow_pointer(const OrderedJson* json, std::string_view pointer);

  // In keywords.cpp. Each returns false if the current keyword is not one of its own.
  bool read_type(const OrderedJson& value);
  bool read_number_keyword(const OrderedJson& value);
  bool read_string_keyword(const OrderedJson& value);
  bool read_array_keyword(const OrderedJson& value);
  bool read_object_keyword(const OrderedJson& value);
  void read_format(std::string_view format);
  void read_pattern_properties(const OrderedJson& value);
  Strings compiled(std::string_view pattern);
  void add_strings(const Strings& strings);

  /// These refuse the current keyword, or relax it.
  [[noreturn]] void faulty(std::string_view reason) const;
  [[noreturn]] void cannot_hold(std::string_view reason = "is not supported") const;
  void require(bool holds, std::string_view reason) const;
  std::string_view name(std::string_view text);
  std::string_view string(const OrderedJson& value);
  std::int32_t count(const OrderedJson& value) const;

  Budget& budget_;
  Schemas schemas_;
  const OrderedJson* root_ = nullptr;
  Dialect dialect_ = Dialect::kStandard;
  std::deque<Task> queue_;
  Task current_;
  std::string_view keyword_;
  std::map<std::pair<const OrderedJson*, Role>, SchemaId> ids_;
  std::map<std::tuple<const OrderedJson*, std::string_view, Role>, SchemaId> references_;
  /// By base and anchor, or by no base and `$id`.
  std::map<std::pair<const OrderedJson*, std::string_view>, const OrderedJson*> named_;
  bool are_names_indexed_ = false;
  /// Schemas whose `additionalProperties` is relaxed.
  std::set<const OrderedJson*> opened_;
  /// Those that have been relaxed have no automaton.
  std::map<std::string_view, Strings> patterns_;
};

}  // namespace wick::grammar
