#include <array>
#include <ctime>

#include "core/fail.h"
#include "core/os/system.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/unicode.h"

namespace wick::jinja {
namespace {

/// Copies a format, with what `expand` makes of each directive: the "-d" of "%-d", say.
template <typename Expand>
TracedText expand_directives(const TracedText& source, Expand expand) {
  std::string_view format = source.bytes();
  TextBuilder out;
  for (std::size_t at = 0; (at = format.find('%')) != kNowhere;) {
    out.append(source, format.substr(0, at));
    format.remove_prefix(at + 1);
    const std::size_t letter = format.find_first_not_of("-+#.0123456789");
    if (letter == kNowhere) fail("a format ends in the middle of a % directive");
    const std::string_view directive = format.substr(0, letter + 1);
    out << (directive == "%" ? source.slice(directive) : TracedText(expand(directive)));
    format.remove_prefix(directive.size());
  }
  return out.append(source, format).take();
}

[[noreturn]] void refuse_directive(std::string_view directive) {
  const bool ascii = static_cast<unsigned char>(directive.back()) < 0x80;
  refuse(fmt::format("the format {}", quote("%" + std::string(ascii ? directive : "..."))));
}

TracedText format_value(std::string_view directive, const Value& value) {
  if (directive == "s") return str(value);
  if (directive == "r") return repr(value);
  if (directive == "d" || directive == "i") {
    return repr(value.is_integer() ? value.integer() : truncate(value.number()));
  }
  if (directive == "f") return TracedText(fmt::format("{:f}", value.number()));
  if (directive.size() == 3 && directive[0] == '.' && directive[2] == 'f' && directive[1] >= '0') {
    return TracedText(fmt::format("{:.{}f}", value.number(), directive[1] - '0'));
  }
  refuse_directive(directive);
}

}  // namespace

TracedText format_with_percent(const Value& format, const Value& values) {
  if (format.is_markup()) refuse("formatting a string marked as safe");
  Arguments arguments("%", values.is(Type::tuple) ? values.items() : List{values});
  TracedText text = expand_directives(format.traced(), [&](std::string_view directive) {
    return format_value(directive, arguments.required("value"));
  });
  if (!values.is(Type::dict) && !values.is(Type::list)) arguments.check_all_taken();
  return text;
}

TracedText format_with_braces(const TracedText& source, Arguments& arguments) {
  const List positional = arguments.rest();
  const Entries named = arguments.rest_named();
  std::int64_t next = 0;
  const auto lookup = [&](std::string_view field) {
    if (field.find_first_of(":!.[{") != kNowhere) {
      refuse(fmt::format("the format field {}", quote(field)));
    }
    const std::optional<std::int64_t> index = field.empty() ? next++ : parse_integer(field);
    if (index && *index >= 0 && *index < std::ssize(positional)) return positional[*index];
    if (const Value* value = find(named, field)) return *value;
    fail("format() has no value for its field {}", quote(field));
  };

  std::string_view format = source.bytes();
  TextBuilder out;
  for (std::size_t at = 0; (at = format.find_first_of("{}")) != kNowhere;) {
    out.append(source, format.substr(0, at));
    format.remove_prefix(at);
    if (format.starts_with("{{") || format.starts_with("}}")) {
      out.append(source, format.substr(0, 1));
      format.remove_prefix(2);
      continue;
    }
    const std::size_t end = format.find('}');
    if (end == 0 || end == kNowhere) fail("format() has a brace without a partner");
    out << str(lookup(format.substr(1, end - 1)));
    format.remove_prefix(end + 1);
  }
  return out.append(source, format).take();
}

TracedText format_now(const TracedText& format) {
  const std::tm local = os::local_time(std::time(nullptr));
  return expand_directives(format, [&](std::string_view directive) -> std::string {
    // Python's now() has no time zone.
    if (directive == "z" || directive == "Z") return {};
    constexpr std::string_view kLetters = "aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyY";
    const bool unpadded = directive.starts_with('-');
    if (directive.size() != (unpadded ? 2 : 1) || kLetters.find(directive.back()) == kNowhere) {
      refuse_directive(directive);
    }
    const std::array<char, 3> pattern = {'%', directive.back(), '\0'};
    std::array<char, 128> buffer{};
    spend_bytes(buffer.size());
    std::string_view text(buffer.data(),
                          std::strftime(buffer.data(), buffer.size(), pattern.data(), &local));
    while (unpadded && text.size() > 1 && (text[0] == '0' || text[0] == ' ')) text.remove_prefix(1);
    return std::string(text);
  });
}

}  // namespace wick::jinja
