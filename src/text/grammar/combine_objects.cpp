#include <optional>

#include "text/grammar/combiner.h"

namespace wick::grammar {

/// Finds the subschemas that hold for the members of an object.
class Combiner::Members {
 public:
  Members(Combiner& combiner, const Conjunction& all) : combiner_(combiner), all_(all) {
    for (const SchemaId id : all) {
      const Schema& schema = combiner.schemas_[id];
      for (const auto& [pattern, value] : schema.pattern_properties) {
        if (std::ranges::count(patterns_, pattern.get()) == 0) patterns_.push_back(pattern.get());
        combiner.budget_.spend(patterns_.size());
      }
      if (schema.unevaluated_properties != kAbsent) scopes_[id] = combiner.closed({id}, true);
      if (!schema.properties) continue;
      for (const auto& [name, value] : *schema.properties) declared_[{id, name}] = value;
    }
  }

  const std::vector<const Automaton*>& patterns() const { return patterns_; }

  ValueId value_of(std::string_view name) {
    Patterns matching;
    for (const Automaton* pattern : patterns_) {
      combiner_.budget_.spend(Budget::kAllocation + name.size());
      if (pattern->accepts(name)) matching.insert(pattern);
    }
    return value_of(name, matching);
  }

  /// With no `name`, for any that is not declared.
  ValueId value_of(std::optional<std::string_view> name, const Patterns& matching) {
    Conjunction picked, evaluating;
    for (const SchemaId id : all_) {
      const Schema& schema = combiner_.schemas_[id];
      combiner_.budget_.spend(1 + schema.pattern_properties.size());
      const std::size_t before = picked.size();
      const auto found = name ? declared_.find({id, *name}) : declared_.end();
      if (found != declared_.end()) picked.push_back(found->second);
      for (const auto& [pattern, value] : schema.pattern_properties) {
        if (matching.contains(pattern.get())) picked.push_back(value);
      }
      if (picked.size() == before && schema.additional_properties != kAbsent) {
        picked.push_back(schema.additional_properties);
      }
      if (picked.size() > before || schema.has_unknown_names) evaluating.push_back(id);
    }
    for (const auto& entry : scopes_) {
      const auto evaluates = [&](SchemaId inner) {
        return std::ranges::binary_search(evaluating, inner) ||
               (inner != entry.first && scopes_.contains(inner));
      };
      combiner_.budget_.spend(entry.second.size());
      if (std::ranges::none_of(entry.second, evaluates)) {
        picked.push_back(combiner_.schemas_[entry.first].unevaluated_properties);
      }
    }
    return combiner_.value_of(std::move(picked));
  }

 private:
  Combiner& combiner_;
  const Conjunction& all_;
  std::vector<const Automaton*> patterns_;
  std::map<std::pair<SchemaId, std::string_view>, SchemaId> declared_;
  /// For each schema with `unevaluatedProperties`, those that it applies to the same object.
  std::map<SchemaId, Conjunction> scopes_;
};

std::vector<std::string_view> Combiner::declared_names(const Conjunction& all) {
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

// Only if the schema asks for them, or declares none.
bool Combiner::has_free_names(const Conjunction& all) const {
  bool declares = false, asks = false;
  for (const SchemaId id : all) {
    const Schema& schema = schemas_[id];
    const SchemaId others = schema.additional_properties;
    if (others != kAbsent && schemas_[others].types == 0) return false;
    declares |= schema.properties.has_value() || !schema.pattern_properties.empty();
    asks |=
        others != kAbsent || schema.unevaluated_properties != kAbsent || schema.has_unknown_names;
  }
  return asks || !declares;
}

SchemaId Combiner::fence_of(const Conjunction& all) {
  if (has_free_names(all) || first_choice(all) != kAbsent) return kAbsent;
  Schema fence{.constrains = true, .additional_properties = nothing_};
  fence.properties.emplace();
  for (const std::string_view name : declared_names(all))
    fence.properties->emplace_back(name, kAbsent);
  for (const SchemaId id : all) {
    for (const auto& [pattern, value] : schemas_[id].pattern_properties) {
      fence.pattern_properties.emplace_back(pattern, kAbsent);
    }
  }
  return schemas_.add(std::move(fence));
}

ValueId Combiner::names_of(const Conjunction& all, std::shared_ptr<const Automaton> automaton) {
  const SchemaId among = automaton == nullptr ? any_string_
                                              : schemas_.add({.constrains = true,
                                                              .types = bit(Type::kString),
                                                              .strings = {std::move(automaton)}});
  return value_of_each(all, &Schema::property_names, among);
}

ObjectRule Combiner::object_rule(const Conjunction& all) {
  ObjectRule rule;
  std::set<std::string_view> required;
  bool limits_names = false;
  for (const SchemaId id : all) {
    required.insert(schemas_[id].required.begin(), schemas_[id].required.end());
    rule.count.intersect(schemas_[id].property_count);
    limits_names |= schemas_[id].property_names != kAbsent;
  }
  rule.required_count = static_cast<std::int32_t>(required.size());

  const std::vector<std::string_view> names = declared_names(all);
  Members members(*this, all);
  for (const std::string_view name : names) {
    ObjectRule::Member member{.value = members.value_of(name)};
    if (limits_names) {
      member.names =
          names_of(all, std::make_shared<Automaton>(Automaton::of_words({name}, budget_)));
    }
    rule.properties.push_back({member, std::string(name), required.contains(name)});
  }
  add_other_properties(all, names, members, rule);

  for (const SchemaId id : all) {
    if (rule.others.empty() || schemas_[id].property_count.least <= rule.required_count + 1)
      continue;
    schemas_.refuse_if_strict(id, "minProperties",
                              "is not supported, since a name could occur twice");
  }
  return rule;
}

void Combiner::add_other_properties(const Conjunction& all,
                                    const std::vector<std::string_view>& declared, Members& members,
                                    ObjectRule& rule) {
  const bool takes_free_names = has_free_names(all);
  if (!takes_free_names && members.patterns().empty()) return;
  if (declared.empty() && members.patterns().empty()) {
    return rule.others.push_back({names_of(all, nullptr), members.value_of(std::nullopt, {})});
  }

  // The names fall into groups by the patterns that they match.
  struct Group {
    Automaton names;
    Patterns matching;
  };
  std::vector<Group> groups;
  groups.push_back({complement(Automaton::of_words(declared, budget_))});
  for (const Automaton* pattern : members.patterns()) {
    const Automaton unmatched = complement(*pattern);
    for (Group& group : std::exchange(groups, {})) {
      groups.push_back({intersection(group.names, unmatched, budget_), group.matching});
      group.matching.insert(pattern);
      groups.push_back({intersection(group.names, *pattern, budget_), std::move(group.matching)});
    }
    std::erase_if(groups, [](const Group& group) {
      return std::ranges::none_of(group.names.states, &Automaton::State::accepts);
    });
  }
  for (Group& group : groups) {
    if (group.matching.empty() && !takes_free_names) continue;
    rule.others.push_back({names_of(all, std::make_shared<Automaton>(std::move(group.names))),
                           members.value_of(std::nullopt, group.matching)});
  }
}

}  // namespace wick::grammar
