#include <set>

#include "text/grammar/rules.h"
#include "text/tokenizer/unicode.h"

namespace wick::grammar {
namespace {

/// The values that every array or object of this form holds.
std::vector<ValueId> required_values(const Rules& rules, const ValueRule::Form& form) {
  std::vector<ValueId> values;
  if (form.type == Type::kArray) {
    const ArrayRule& array = rules.arrays[form.rule];
    for (std::int32_t i = 0; i < array.count.least && i <= std::ssize(array.prefix); ++i) {
      values.push_back(array.item(i));
    }
  } else if (form.type == Type::kObject) {
    for (const ObjectRule::Property& property : rules.objects[form.rule].properties) {
      if (!property.is_required) continue;
      values.push_back(property.value);
      if (property.names != kAbsent) values.push_back(property.names);
    }
  }
  return values;
}

std::int32_t height_of(const Rules& rules, const ObjectRule::Member& member) {
  const bool has_name = member.names == kAbsent || rules.values[member.names].height != kEndless;
  return has_name ? rules.values[member.value].height : kEndless;
}

/// Of the flattest members that an object can add to its required ones to reach its least count.
std::int32_t height_of_filling(const Rules& rules, const ObjectRule& object) {
  const std::int32_t lacking = object.count.least - object.required_count;
  if (lacking <= 0) return 0;
  std::vector<std::int32_t> heights;
  for (const ObjectRule::Property& property : object.properties) {
    if (!property.is_required) heights.push_back(height_of(rules, property));
  }
  std::ranges::sort(heights);
  std::int32_t height = lacking <= std::ssize(heights) ? heights[lacking - 1] : kEndless;
  for (const ObjectRule::Member& other : object.others) {
    height = std::min(height, height_of(rules, other));
  }
  return height;
}

/// By the heights that are known so far.
std::int32_t height_of(const Rules& rules, const ValueRule::Form& form, Budget& budget) {
  if (form.height == 0) return 0;
  if (form.type == Type::kNumber) {
    budget.spend(Budget::kAllocation);
    return rules.numbers[form.rule].is_empty() ? kEndless : 0;
  }
  if (form.type == Type::kString) return rules.strings[form.rule].is_alive(0, 0) ? 0 : kEndless;
  std::int32_t height = 0;
  if (form.type == Type::kArray) {
    const CountRange count = rules.arrays[form.rule].count;
    if (count.least > count.most) return kEndless;
    budget.spend(rules.arrays[form.rule].prefix.size());
  } else if (form.type == Type::kObject) {
    const ObjectRule& object = rules.objects[form.rule];
    if (std::max(object.count.least, object.required_count) > object.count.most) return kEndless;
    budget.spend(object.properties.size() + object.others.size());
    height = height_of_filling(rules, object);
  } else {
    return 0;
  }
  for (const ValueId id : required_values(rules, form)) {
    height = std::max(height, rules.values[id].height);
  }
  return std::min(height + 1, kEndless);
}

/// Lowers all heights until they hold. One that stays endless belongs to no finite value.
void measure_heights(Rules& rules, Budget& budget) {
  for (bool changed = true; std::exchange(changed, false);) {
    for (auto value = rules.values.rbegin(); value != rules.values.rend(); ++value) {
      budget.spend(1 + 2 * value->forms.size());
      for (ValueRule::Form& form : value->forms) {
        form.height = height_of(rules, form, budget);
        changed |= form.height < value->height;
        value->height = std::min(value->height, form.height);
      }
    }
  }
}

bool is_possible(const Rules& rules, ValueId id) { return rules.values[id].height != kEndless; }

/// Follows what an impossible value requires, to the innermost cause.
[[noreturn]] void refuse_impossible(const Draft& draft, const Schemas& schemas) {
  std::set<ValueId> seen;
  for (ValueId id = Rules::kRoot;;) {
    const std::string path = schemas.path(draft.origins[id]);
    if (!seen.insert(id).second) {
      fail("schema: {} requires itself without end; make the recursion optional", path);
    }
    std::vector<ValueId> causes;
    if (const auto& forms = draft.rules.values[id].forms; forms.size() == 1) {
      causes = required_values(draft.rules, forms[0]);
    }
    std::erase_if(causes, [&](ValueId cause) { return is_possible(draft.rules, cause); });
    if (causes.empty()) fail("schema: no value satisfies {}", path);
    id = causes.front();
  }
}

/// Returns the values that the array may hold.
std::vector<ValueId> prune(ArrayRule& array, const Rules& rules) {
  std::vector<ValueId> items;
  for (std::int32_t i = 0; i < array.count.most && i <= std::ssize(array.prefix); ++i) {
    if (is_possible(rules, array.item(i))) {
      items.push_back(array.item(i));
    } else {
      array.count.most = i;
    }
  }
  return items;
}

void index_properties(ObjectRule& object, Budget& budget) {
  std::vector<std::string_view> names(object.properties.size());
  std::ranges::transform(object.properties, names.begin(), &ObjectRule::Property::name);
  object.names = Automaton::of_words(std::move(names), budget);
  object.starting.resize(object.names.states.size());
  object.named.assign(object.names.states.size(), kAbsent);
  std::int32_t required = 0;
  for (std::int32_t i = 0; i < object.size(); ++i) {
    object.properties[i].required_before = required;
    if (object.properties[i].is_required) ++required;
    StateId state = 0;
    object.starting[state].push_back(i);
    tokenization::for_each_char(object.properties[i].name, [&](tokenization::Char c) {
      state = object.names.next(state, c.code);
      object.starting[state].push_back(i);
    });
    object.named[state] = i;
  }
}

/// Returns the values that the object may hold.
std::vector<ValueId> prune(ObjectRule& object, std::int32_t height, const Rules& rules,
                           Budget& budget) {
  const auto is_impossible = [&](const ObjectRule::Member& member) {
    return height_of(rules, member) == kEndless;
  };
  std::erase_if(object.properties, is_impossible);
  std::erase_if(object.others, is_impossible);
  index_properties(object, budget);
  std::vector<ValueId> values;
  const auto keep = [&](ObjectRule::Member& member) {
    member.is_flat = height_of(rules, member) < height;
    values.push_back(member.value);
    if (member.names != kAbsent) values.push_back(member.names);
  };
  std::ranges::for_each(object.properties, keep);
  std::ranges::for_each(object.others, keep);
  return values;
}

/// Prunes all that a reply can reach.
void prune(Draft& draft, const Schemas& schemas, Budget& budget) {
  Rules& rules = draft.rules;
  std::vector<bool> is_seen(rules.values.size());
  std::set<std::pair<Type, RuleId>> pruned;
  for (std::vector<ValueId> open = {Rules::kRoot}; !open.empty();) {
    const ValueId id = open.back();
    open.pop_back();
    if (is_seen[id]) continue;
    is_seen[id] = true;
    std::vector<ValueRule::Form>& forms = rules.values[id].forms;
    std::erase_if(forms, [](const ValueRule::Form& form) { return form.height == kEndless; });
    if (forms.size() > kMaxAlternatives) {
      fail("schema: {} has more than the limit of {} alternatives", schemas.path(draft.origins[id]),
           kMaxAlternatives);
    }
    for (const auto& [type, rule, height] : forms) {
      if (height > kMaxRequiredDepth) {
        fail("schema: {} requires nesting deeper than the limit of {}",
             schemas.path(draft.origins[id]), kMaxRequiredDepth);
      }
      if (height == 0 || !pruned.emplace(type, rule).second) continue;
      const std::vector<ValueId> inner = type == Type::kArray
                                             ? prune(rules.arrays[rule], rules)
                                             : prune(rules.objects[rule], height, rules, budget);
      open.insert(open.end(), inner.begin(), inner.end());
    }
  }
}

}  // namespace

Rules settle(Draft draft, const Schemas& schemas, Budget& budget) {
  measure_heights(draft.rules, budget);
  if (!is_possible(draft.rules, Rules::kRoot)) refuse_impossible(draft, schemas);
  for (const auto& [value, choice, first, second] : draft.overlaps) {
    if (!is_possible(draft.rules, value)) continue;
    schemas.refuse(choice, "oneOf",
                   fmt::format("is not supported, since its branches {} and {} accept the same "
                               "value; use \"anyOf\"",
                               first, second));
  }
  prune(draft, schemas, budget);
  return std::move(draft.rules);
}

}  // namespace wick::grammar
