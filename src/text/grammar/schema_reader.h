#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>

#include "text/grammar/schema.h"

namespace wick::grammar {

/// Reads a JSON Schema from a queue, so that neither nesting nor references take up the stack.
class SchemaReader {
 public:
  explicit SchemaReader(Budget& budget) : budget_(budget), schemas_(budget) {}

  /// Throws if a keyword is faulty or not supported.
  Schemas read(const OrderedJson& root) &&;

 private:
  /// What "#" means: the root, or the nearest schema with an `$id`.
  struct Base {
    const OrderedJson* json = nullptr;
    SchemaId id = kAbsent;
  };

  struct Task {
    const OrderedJson* json = nullptr;
    SchemaId id = kAbsent;
    Base base;
    /// Whether the JSON is the one value that is allowed, and no schema.
    bool is_literal = false;
  };

  Schema& schema() { return schemas_[current_.id]; }

  // In schema_reader.cpp: finding the subschemas.
  SchemaId enqueue(const OrderedJson& json, SchemaId parent, std::string step, bool is_literal);
  SchemaId child(const OrderedJson& json, std::string_view name = "");
  std::vector<SchemaId> children(const OrderedJson& list);
  SchemaId resolve(std::string_view reference);
  void read_keywords(const OrderedJson& json);
  bool read_applicator(const OrderedJson& value);
  void read_enum(const OrderedJson& values);
  void read_literal(const OrderedJson& value);
  void add_choice(std::vector<SchemaId> branches);
  Schema of_words(std::vector<std::string_view> words);

  // In keywords.cpp. Each returns false if the current keyword is not one of its own.
  bool read_type(const OrderedJson& value);
  bool read_number_keyword(const OrderedJson& value);
  bool read_string_keyword(const OrderedJson& value);
  bool read_array_keyword(const OrderedJson& value);
  bool read_object_keyword(const OrderedJson& value);
  void add_pattern(std::string_view pattern);

  /// Refuses the current keyword unless this holds.
  void require(bool holds, std::string_view reason) const;
  std::string_view name(std::string_view text);
  std::string_view string(const OrderedJson& value);
  std::int32_t count(const OrderedJson& value) const;

  Budget& budget_;
  Schemas schemas_;
  std::deque<Task> queue_;
  Task current_;
  std::string_view keyword_;
  std::map<std::pair<const OrderedJson*, bool>, SchemaId> ids_;
  std::map<std::pair<SchemaId, std::string_view>, SchemaId> references_;
  std::map<std::string, std::shared_ptr<const Automaton>> patterns_;
};

}  // namespace wick::grammar
