#include "chat/call_syntax.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "chat/marker_scanner.h"

namespace wick {
namespace {

constexpr std::array kCallSyntaxes{&kHermesCalls, &kLlamaCalls};

std::string without_spaces(std::string_view text) {
  std::string result(text);
  std::erase_if(result, is_space);
  return result;
}

}  // namespace

std::string CallSyntax::head(std::string_view name) const {
  const std::string quoted = Json(name).dump();
  return fmt::format("{}{}{}", before_name,
                     is_object() ? std::string_view(quoted).substr(1, quoted.size() - 2) : name,
                     after_name);
}

std::optional<std::string> CallSyntax::name_in(std::string_view text) const {
  const std::string before = without_spaces(before_name), after = without_spaces(after_name);
  std::string name = without_spaces(text);
  if (!name.starts_with(before)) return std::nullopt;
  name.erase(0, before.size());
  if (!name.ends_with(after)) return std::nullopt;
  name.resize(name.size() - after.size());
  return name;
}

grammar::ReplyForm CallSyntax::form(std::string_view name, const OrderedJson& parameters) const {
  return {.schema = parameters,
          .prefix = fmt::format("{}{}{}", is_bare() ? "" : open, padding, head(name)),
          .suffix = fmt::format("{}{}{}", is_object() ? "}" : "", padding, close)};
}

const CallSyntax* find_call_syntax(std::string_view tool_sample, const Tokenizer& tokenizer) {
  const auto shows = [&](std::string_view part) {
    return tool_sample.find(part) != std::string_view::npos;
  };
  if (!shows("Described here.")) return nullptr;
  // Some models put XML between another's markers, and they write no bare calls either.
  const bool has_markers = std::ranges::any_of(
      kCallSyntaxes, [&](const auto* syntax) { return !syntax->is_bare() && shows(syntax->open); });
  for (const CallSyntax* syntax : kCallSyntaxes) {
    const bool fits = syntax->is_bare() ? !has_markers && (shows(syntax->sign) ||
                                                           tokenizer.token_to_id(syntax->open))
                                        : shows(syntax->open) && shows(syntax->sign);
    if (fits) return syntax;
  }
  return nullptr;
}

std::optional<std::string_view> rest_after(std::string_view written, std::string_view expected) {
  for (const char c : written) {
    if (is_space(c)) continue;
    const std::size_t next = expected.find_first_not_of(kSpaces);
    if (next == std::string_view::npos || expected[next] != c) return std::nullopt;
    expected.remove_prefix(next + 1);
  }
  return expected;
}

}  // namespace wick
