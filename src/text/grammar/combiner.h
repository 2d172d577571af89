#pragma once

#include <functional>
#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/rules.h"

namespace wick::grammar {

/// Does the work of `combine`.
class Combiner {
 public:
  Combiner(Schemas& schemas, Budget& budget);

  Draft run() &&;

 private:
  /// Schemas that all hold for one value.
  using Conjunction = std::vector<SchemaId>;
  using Forms = std::vector<ValueRule::Form>;
  using Automata = std::vector<std::shared_ptr<const Automaton>>;
  /// Of `patternProperties`.
  using Patterns = std::set<const Automaton*>;
  class Members;

  Rules& rules() { return draft_.rules; }

  // In combine.cpp.
  /// Follows `all_of`, and keeps what constrains, in order. kAbsent stands for no schema.
  Conjunction closed(Conjunction open, bool follows_choices = false);
  /// The value for which `settled`, which is closed, and `more` all hold.
  ValueId value_of(Conjunction more, const Conjunction& settled = {});
  /// The value for which one subschema of each of `all` holds.
  ValueId value_of_each(const Conjunction& all, const std::function<SchemaId(const Schema&)>& pick,
                        SchemaId extra = kAbsent);
  SchemaId first_choice(const Conjunction& all) const;
  std::vector<ValueId> branch(Conjunction rest, SchemaId choice);
  void gather_forms();
  Forms forms_of(const Conjunction& all);
  NumberRule number_rule(const Conjunction& all);
  RuleId string_rule(const Conjunction& all);
  ArrayRule array_rule(const Conjunction& all);

  // In combine_objects.cpp.
  ObjectRule object_rule(const Conjunction& all);
  void add_other_properties(const Conjunction& all, const std::vector<std::string_view>& declared,
                            Members& members, ObjectRule& rule);
  /// Those of `properties` in their order, and then those that are only required.
  std::vector<std::string_view> declared_names(const Conjunction& all);
  /// Whether a reply may have names that are neither declared nor match a pattern.
  bool has_free_names(const Conjunction& all) const;
  /// A schema that forbids the properties that no reply to `all` has, if those are known.
  SchemaId fence_of(const Conjunction& all);
  /// The names that `propertyNames` allows, of those of `automaton` or of all if that is null.
  ValueId names_of(const Conjunction& all, std::shared_ptr<const Automaton> automaton);

  Schemas& schemas_;
  Budget& budget_;
  SchemaId any_string_;
  SchemaId nothing_;
  Draft draft_;
  std::map<Conjunction, ValueId> ids_;
  std::map<std::pair<Automata, CountRange>, RuleId> string_rules_;
  // By value.
  std::vector<const Conjunction*> conjunctions_;
  std::vector<std::vector<ValueId>> branches_;
};

}  // namespace wick::grammar
