#include "text/jinja/arguments.h"

#include "core/fail.h"
#include "text/jinja/budget.h"

namespace wick::jinja {

std::optional<Value> Arguments::take(std::string_view name) {
  if (has_positional()) return positional_[taken_++];
  for (auto entry = named_.begin(); entry != named_.end(); ++entry) {
    spend_bytes(name.size());
    if (entry->first.text() != name) continue;
    spend_steps(named_.size());
    Value value = entry->second;
    named_.erase(entry);
    return value;
  }
  return std::nullopt;
}

Value Arguments::required(std::string_view name) {
  std::optional<Value> value = take(name);
  if (!value) fail("{} needs its argument {}", quote(function_), quote(name));
  return *std::move(value);
}

Value Arguments::optional(std::string_view name, const Value& fallback) {
  return take(name).value_or(fallback);
}

List Arguments::rest() {
  const auto first = static_cast<std::ptrdiff_t>(std::exchange(taken_, positional_.size()));
  return {positional_.begin() + first, positional_.end()};
}

Entries Arguments::rest_named() { return std::exchange(named_, {}); }

void Arguments::check_all_taken() const {
  if (has_positional()) {
    fail("{} takes {} arguments here, not {}", quote(function_), taken_, positional_.size());
  }
  if (!named_.empty()) {
    fail("{} takes no further argument {}", quote(function_), quote(named_.front().first.text()));
  }
}

}  // namespace wick::jinja
