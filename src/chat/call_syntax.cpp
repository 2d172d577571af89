#include "chat/call_syntax.h"

#include <fmt/core.h>

#include "chat/call_syntaxes.h"
#include "chat/markers.h"

namespace wick {

grammar::ReplyForm CallSyntax::form(std::string_view name, const OrderedJson& parameters) const {
  grammar::ReplyForm whole = inner_form(name, parameters);
  whole.prefix.insert(0, fmt::format("{}{}{}", header, is_bare() ? "" : open, before_calls));
  if (is_list) whole.suffix += close;
  return whole;
}

grammar::ReplyForm CallSyntax::inner_form(std::string_view name,
                                          const OrderedJson& parameters) const {
  const std::string quoted = Json(name).dump();
  if (is_object()) name = std::string_view(quoted).substr(1, quoted.size() - 2);
  return {.schema = parameters,
          .prefix = fmt::format("{}{}{}{}", before_name, name, after_name, before_arguments),
          .suffix = fmt::format("{}{}", after_arguments, is_list ? "" : close)};
}

std::vector<std::string_view> CallSyntax::markers() const {
  return markers_in({open, before_name, after_name, before_arguments, arguments.before_key,
                     arguments.after_key, arguments.before_value, arguments.after_value,
                     arguments.verbatim_quote, after_arguments, close});
}

const CallSyntax* find_call_syntax(std::string_view tool_sample, const Tokenizer& tokenizer) {
  const auto shows = [&](std::string_view part) {
    return tool_sample.find(part) != std::string_view::npos;
  };
  for (const CallSyntax* syntax : kCallSyntaxes) {
    if ((syntax->is_bare() || shows(syntax->open)) && shows(syntax->sign)) return syntax;
  }
  // Some models put a syntax of their own between Hermes' markers, and keep Llama's tokens.
  if (shows(kHermesCalls.open)) return nullptr;
  for (const CallSyntax* syntax : kCallSyntaxes) {
    if (syntax->is_known_by_token && tokenizer.token_to_id(syntax->open)) return syntax;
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
