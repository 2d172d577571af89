#include <map>
#include <set>

#include "text/grammar/rules.h"

namespace wick::grammar {
namespace {

/// Schemas that all hold for one value.
using Conjunction = std::vector<SchemaId>;

class Combiner {
 public:
  Combiner(Schemas& schemas, Budget& budget)
      : schemas_(schemas),
        budget_(budget),
        any_string_(schemas.add({.constrains = true, .types = bit(Type::kString)})),
        nothing_(schemas.add({.constrains = true, .types = 0})) {}

  Draft run() && {
    value_of({Schemas::kRoot});
    for (ValueId id = 0; id < std::ssize(conjunctions_); ++id) {
      const Conjunction& all = *conjunctions_[id];
      const SchemaId choice = first_choice(all);
      branches_.push_back(choice != kAbsent ? branch(all, choice) : std::vector<ValueId>{});
      rules().values.push_back({choice != kAbsent ? Forms{} : forms_of(all)});
    }
    gather_forms();
    return std::move(draft_);
  }

 private:
  using Forms = std::vector<ValueRule::Form>;

  Rules& rules() { return draft_.rules; }

  /// Follows `all_of`, and keeps what constrains, in order. kAbsent stands for no schema.
  Conjunction closed(Conjunction open) {
    std::set<SchemaId> seen;
    while (!open.empty()) {
      const SchemaId id = open.back();
      open.pop_back();
      budget_.spend(Budget::kAllocation / 2);
      if (id == kAbsent || !seen.insert(id).second) continue;
      open.insert(open.end(), schemas_[id].all_of.begin(), schemas_[id].all_of.end());
    }
    std::erase_if(seen, [&](SchemaId id) { return !schemas_[id].constrains; });
    return {seen.begin(), seen.end()};
  }

  /// The value for which `settled`, which is closed, and `more` all hold.
  ValueId value_of(Conjunction more, const Conjunction& settled = {}) {
    budget_.spend(2 * Budget::kAllocation + settled.size());
    Conjunction all;
    std::ranges::set_union(closed(std::move(more)), settled, std::back_inserter(all));
    const auto [entry, is_new] = ids_.try_emplace(all, static_cast<ValueId>(conjunctions_.size()));
    if (is_new) {
      conjunctions_.push_back(&entry->first);
      draft_.origins.push_back(all.empty() ? Schemas::kRoot : all.front());
    }
    return entry->second;
  }

  /// The value for which one subschema of each of `all` holds.
  template <typename Pick>
  ValueId value_of_each(const Conjunction& all, Pick pick, SchemaId extra = kAbsent) {
    Conjunction picked = {extra};
    for (const SchemaId id : all) picked.push_back(std::invoke(pick, schemas_[id]));
    return value_of(std::move(picked));
  }

  SchemaId first_choice(const Conjunction& all) const {
    const auto found =
        std::ranges::find_if(all, [&](SchemaId id) { return !schemas_[id].any_of.empty(); });
    return found != all.end() ? *found : kAbsent;
  }

  std::vector<ValueId> branch(Conjunction rest, SchemaId choice) {
    std::erase(rest, choice);
    const std::vector<SchemaId>& options = schemas_[choice].any_of;
    std::vector<ValueId> branches;
    for (std::size_t i = 0; i < options.size(); ++i) {
      branches.push_back(value_of({options[i]}, rest));
      if (!schemas_[choice].is_exclusive) continue;
      const Conjunction& written = *conjunctions_[branches.back()];
      const SchemaId fence = fence_of(written);
      for (std::size_t j = 0; j < options.size(); ++j) {
        if (j != i)
          draft_.overlaps.push_back({value_of({options[j], fence}, written), choice, i, j});
      }
    }
    return branches;
  }

  /// A reply has undeclared properties only if the schema asks for them, or declares none.
  bool has_other_properties(const Conjunction& all) const {
    return std::ranges::none_of(all,
                                [&](SchemaId id) { return schemas_[id].properties.has_value(); }) ||
           std::ranges::any_of(
               all, [&](SchemaId id) { return schemas_[id].additional_properties != kAbsent; });
  }

  /// A schema that forbids the properties that no reply to `all` has, if those are known.
  SchemaId fence_of(const Conjunction& all) {
    if (has_other_properties(all) || first_choice(all) != kAbsent) return kAbsent;
    Schema fence{.constrains = true, .additional_properties = nothing_};
    fence.properties.emplace();
    for (const std::string_view name : declared_names(all)) {
      fence.properties->emplace_back(name, kAbsent);
    }
    return schemas_.add(std::move(fence));
  }

  Forms forms_of(const Conjunction& all) {
    Types types = kAllTypes;
    for (const SchemaId id : all) types &= schemas_[id].types;
    Forms forms;
    for (const Type type : {Type::kNull, Type::kTrue, Type::kFalse}) {
      if ((types & bit(type)) != 0) forms.push_back({type});
    }
    const auto add = [&](Type type, auto& list, auto make) {
      if ((types & bit(type)) == 0) return;
      budget_.spend(2 * Budget::kAllocation);
      forms.push_back({type, static_cast<RuleId>(list.size())});
      list.push_back((this->*make)(all));
    };
    add(Type::kNumber, rules().numbers, &Combiner::number_rule);
    add(Type::kString, rules().strings, &Combiner::string_rule);
    add(Type::kArray, rules().arrays, &Combiner::array_rule);
    add(Type::kObject, rules().objects, &Combiner::object_rule);
    return forms;
  }

  NumberRule number_rule(const Conjunction& all) {
    NumberRule rule;
    for (const SchemaId id : all) rule.intersect(schemas_[id].numbers);
    return rule;
  }

  StringRule string_rule(const Conjunction& all) {
    CountRange length;
    std::shared_ptr<const Automaton> common;
    for (const SchemaId id : all) {
      length.intersect(schemas_[id].length);
      for (const std::shared_ptr<const Automaton>& next : schemas_[id].strings) {
        common = common ? std::make_shared<Automaton>(intersection(*common, *next, budget_)) : next;
      }
    }
    return {std::move(common), length, budget_};
  }

  ArrayRule array_rule(const Conjunction& all) {
    ArrayRule rule{.rest = value_of_each(all, &Schema::items)};
    std::size_t prefix = 0;
    for (const SchemaId id : all) {
      rule.count.intersect(schemas_[id].item_count);
      prefix = std::max(prefix, schemas_[id].prefix_items.size());
    }
    for (std::size_t i = 0; i < prefix; ++i) {
      rule.prefix.push_back(value_of_each(all, [&](const Schema& schema) {
        return i < schema.prefix_items.size() ? schema.prefix_items[i] : schema.items;
      }));
    }
    return rule;
  }

  /// Those of `properties` in their order, and then those that are only required.
  std::vector<std::string_view> declared_names(const Conjunction& all) {
    std::vector<std::string_view> names;
    std::set<std::string_view> seen;
    const auto add = [&](std::string_view name) {
      budget_.spend(Budget::kAllocation + name.size());
      if (seen.insert(name).second) names.push_back(name);
    };
    for (const SchemaId id : all) {
      if (!schemas_[id].properties) continue;
      for (const auto& [name, schema] : *schemas_[id].properties) add(name);
    }
    for (const SchemaId id : all) std::ranges::for_each(schemas_[id].required, add);
    return names;
  }

  ObjectRule object_rule(const Conjunction& all) {
    const std::vector<std::string_view> names = declared_names(all);
    std::map<std::pair<const Schema*, std::string_view>, SchemaId> declared;
    std::set<std::string_view> required;
    for (const SchemaId id : all) {
      const Schema& schema = schemas_[id];
      if (schema.property_names != kAbsent && !names.empty()) {
        schemas_.refuse(id, "propertyNames", "is not supported beside declared properties");
      }
      required.insert(schema.required.begin(), schema.required.end());
      if (!schema.properties) continue;
      for (const auto& [name, value] : *schema.properties) declared[{&schema, name}] = value;
    }
    ObjectRule rule;
    for (const std::string_view name : names) {
      const ValueId value = value_of_each(all, [&](const Schema& schema) {
        const auto found = declared.find({&schema, name});
        return found != declared.end() ? found->second : schema.additional_properties;
      });
      rule.properties.push_back({std::string(name), value, required.contains(name)});
    }
    const bool forbids_others = std::ranges::any_of(all, [&](SchemaId id) {
      const SchemaId others = schemas_[id].additional_properties;
      return others != kAbsent && schemas_[others].types == 0;
    });
    if (has_other_properties(all) && !forbids_others) {
      rule.other_names = value_of_each(all, &Schema::property_names, strings_other_than(names));
      rule.other_values = value_of_each(all, &Schema::additional_properties);
    }
    return rule;
  }

  SchemaId strings_other_than(const std::vector<std::string_view>& names) {
    if (names.empty()) return any_string_;
    auto others = std::make_shared<Automaton>(complement(Automaton::of_words(names, budget_)));
    return schemas_.add({.constrains = true, .types = bit(Type::kString), .strings = {others}});
  }

  /// Gives each choice the forms of the branches that it ends in.
  void gather_forms() {
    std::vector<ValueId> last_visitor(branches_.size(), kAbsent);
    for (ValueId id = 0; id < std::ssize(branches_); ++id) {
      for (std::vector open(branches_[id].rbegin(), branches_[id].rend()); !open.empty();) {
        const ValueId next = open.back();
        open.pop_back();
        budget_.spend(Budget::kAllocation / 2);
        if (std::exchange(last_visitor[next], id) == id) continue;
        open.insert(open.end(), branches_[next].rbegin(), branches_[next].rend());
        if (!branches_[next].empty()) continue;
        std::ranges::copy(rules().values[next].forms, std::back_inserter(rules().values[id].forms));
      }
    }
  }

  Schemas& schemas_;
  Budget& budget_;
  SchemaId any_string_;
  SchemaId nothing_;
  Draft draft_;
  std::map<Conjunction, ValueId> ids_;
  // By value.
  std::vector<const Conjunction*> conjunctions_;
  std::vector<std::vector<ValueId>> branches_;
};

}  // namespace

Draft combine(Schemas& schemas, Budget& budget) { return Combiner(schemas, budget).run(); }

}  // namespace wick::grammar
