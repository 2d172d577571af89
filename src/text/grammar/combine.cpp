#include "text/grammar/combiner.h"

namespace wick::grammar {

Combiner::Combiner(Schemas& schemas, Budget& budget)
    : schemas_(schemas),
      budget_(budget),
      any_string_(schemas.add({.constrains = true, .types = bit(Type::kString)})),
      nothing_(schemas.add({.constrains = true, .types = 0})) {}

Draft Combiner::run() && {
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

Combiner::Conjunction Combiner::closed(Conjunction open, bool follows_choices) {
  std::set<SchemaId> seen;
  while (!open.empty()) {
    const SchemaId id = open.back();
    open.pop_back();
    budget_.spend(Budget::kAllocation / 2);
    if (id == kAbsent || !seen.insert(id).second) continue;
    const Schema& schema = schemas_[id];
    open.insert(open.end(), schema.all_of.begin(), schema.all_of.end());
    if (follows_choices) open.insert(open.end(), schema.any_of.begin(), schema.any_of.end());
  }
  std::erase_if(seen, [&](SchemaId id) { return !schemas_[id].constrains; });
  return {seen.begin(), seen.end()};
}

ValueId Combiner::value_of(Conjunction more, const Conjunction& settled) {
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

ValueId Combiner::value_of_each(const Conjunction& all,
                                const std::function<SchemaId(const Schema&)>& pick,
                                SchemaId extra) {
  Conjunction picked = {extra};
  for (const SchemaId id : all) picked.push_back(pick(schemas_[id]));
  return value_of(std::move(picked));
}

SchemaId Combiner::first_choice(const Conjunction& all) const {
  const auto found =
      std::ranges::find_if(all, [&](SchemaId id) { return !schemas_[id].any_of.empty(); });
  return found != all.end() ? *found : kAbsent;
}

std::vector<ValueId> Combiner::branch(Conjunction rest, SchemaId choice) {
  std::erase(rest, choice);
  const std::vector<SchemaId>& options = schemas_[choice].any_of;
  std::vector<ValueId> branches;
  for (std::size_t i = 0; i < options.size(); ++i) {
    branches.push_back(value_of({options[i]}, rest));
    if (!schemas_[choice].is_exclusive) continue;
    const Conjunction& written = *conjunctions_[branches.back()];
    const SchemaId fence = fence_of(written);
    for (std::size_t j = 0; j < options.size(); ++j) {
      if (j != i) draft_.overlaps.push_back({value_of({options[j], fence}, written), choice, i, j});
    }
  }
  return branches;
}

/// Gives each choice the forms of the branches that it ends in.
void Combiner::gather_forms() {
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

Combiner::Forms Combiner::forms_of(const Conjunction& all) {
  Types types = kAllTypes;
  for (const SchemaId id : all) types &= schemas_[id].types;
  Forms forms;
  for (const Type type : {Type::kNull, Type::kTrue, Type::kFalse}) {
    if ((types & bit(type)) != 0) forms.push_back({type});
  }
  const auto add = [&](Type type, auto& list, auto make) {
    if ((types & bit(type)) == 0) return;
    budget_.spend(2 * Budget::kAllocation + sizeof(list[0]) / 8);
    forms.push_back({type, static_cast<RuleId>(list.size())});
    list.push_back((this->*make)(all));
  };
  add(Type::kNumber, rules().numbers, &Combiner::number_rule);
  if ((types & bit(Type::kString)) != 0) forms.push_back({Type::kString, string_rule(all)});
  add(Type::kArray, rules().arrays, &Combiner::array_rule);
  add(Type::kObject, rules().objects, &Combiner::object_rule);
  return forms;
}

NumberRule Combiner::number_rule(const Conjunction& all) {
  NumberRule rule;
  for (const SchemaId id : all) {
    const Schema& schema = schemas_[id];
    budget_.spend(4 * Budget::kAllocation * schema.bounds.size());
    for (const NumberBound& bound : schema.bounds) rule.bound(bound);
    if (schema.multiple_of) rule.keep_multiples(*schema.multiple_of);
    if (schema.is_integer) rule.keep_integers();
  }
  return rule;
}

// Fields of one format or pattern share their rule, which may be large.
RuleId Combiner::string_rule(const Conjunction& all) {
  Automata automata;
  CountRange length;
  for (const SchemaId id : all) {
    length.intersect(schemas_[id].length);
    std::ranges::copy(schemas_[id].strings, std::back_inserter(automata));
  }
  budget_.spend(2 * Budget::kAllocation);
  const auto [entry, is_new] =
      string_rules_.try_emplace({automata, length}, static_cast<RuleId>(rules().strings.size()));
  if (is_new) {
    std::shared_ptr<const Automaton> common;
    for (const std::shared_ptr<const Automaton>& next : automata) {
      common = common ? std::make_shared<Automaton>(intersection(*common, *next, budget_)) : next;
    }
    rules().strings.emplace_back(std::move(common), length, budget_);
  }
  return entry->second;
}

ArrayRule Combiner::array_rule(const Conjunction& all) {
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

Draft combine(Schemas& schemas, Budget& budget) { return Combiner(schemas, budget).run(); }

}  // namespace wick::grammar
