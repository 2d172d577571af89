#include <algorithm>
#include <array>

#include "core/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/objects.h"
#include "text/jinja/unicode.h"

namespace wick::jinja {
namespace {

template <auto Convert>
Value of_text(const Value& self, Arguments& /*arguments*/) {
  return Convert(self.text());
}

template <auto Convert>
Value in_case(const Value& self, Arguments& /*arguments*/) {
  return Convert(self.traced());
}

template <auto Test>
Value all_characters(const Value& self, Arguments& /*arguments*/) {
  const std::u32string characters = decode(self.text());
  return !characters.empty() && std::all_of(characters.begin(), characters.end(), Test);
}

template <auto Strip>
Value stripped(const Value& self, Arguments& arguments) {
  const Value set = arguments.optional("chars");
  return self.traced().slice(Strip(self.text(), set.is(Type::none) ? StripSet() : set.text()));
}

template <bool AtStart>
Value has_affix(const Value& self, Arguments& arguments) {
  const Value affix = arguments.required("affix");
  const Value start = arguments.optional("start");
  const Value end = arguments.optional("end");
  const Value part =
      start.is(Type::none) && end.is(Type::none) ? self : get_slice(self, start, end);
  for (const Value& choice : affix.is(Type::tuple) ? affix.items() : List{affix}) {
    const std::string& text = choice.text();
    spend_bytes(text.size());
    if (AtStart ? part.text().starts_with(text) : part.text().ends_with(text)) return true;
  }
  return false;
}

template <bool AtStart>
Value without_affix(const Value& self, Arguments& arguments) {
  const Value affix = arguments.required("affix");
  const std::string_view text = self.text();
  const std::size_t size = affix.text().size();
  spend_bytes(size);
  if (!(AtStart ? text.starts_with(affix.text()) : text.ends_with(affix.text()))) return self;
  return self.traced().slice(text.substr(AtStart ? size : 0, text.size() - size));
}

Value split_text(const Value& self, const Value& separator, std::int64_t splits) {
  std::string_view text = self.text();
  const bool at_spaces = separator.is(Type::none);
  if (!at_spaces && separator.text().empty()) fail("cannot split at an empty separator");
  List parts;
  while (true) {
    if (at_spaces) text = strip_left(text);
    if (at_spaces && text.empty()) break;
    std::size_t at = kNowhere;
    if (std::ssize(parts) != splits) {
      at = at_spaces ? find_space(text) : find_text(text, separator.text());
    }
    parts.emplace_back(self.traced().slice(text.substr(0, at)));
    if (at == kNowhere) break;
    text.remove_prefix(at + (at_spaces ? 0 : separator.text().size()));
  }
  return parts;
}

Value split(const Value& self, Arguments& arguments) {
  const Value separator = arguments.optional("sep");
  return split_text(self, separator, arguments.optional("maxsplit", -1).integer());
}

Value split_from_right(const Value& self, Arguments& arguments) {
  const auto mirror = [](const Value& v) {
    return v.is(Type::none) ? v : get_slice(v, {}, {}, -1);
  };
  const Value separator = mirror(arguments.optional("sep"));
  const std::int64_t splits = arguments.optional("maxsplit", -1).integer();
  List parts = mirror(split_text(mirror(self), separator, splits)).items();
  for (Value& part : parts) part = mirror(part);
  return parts;
}

Value lines(const Value& self, Arguments& arguments) {
  List result;
  const bool keep_ends = arguments.optional("keepends").truthy();
  for (const std::string_view line : split_lines(self.text(), keep_ends)) {
    result.emplace_back(self.traced().slice(line));
  }
  return result;
}

template <bool FromLeft>
Value partition(const Value& self, Arguments& arguments) {
  const Value separator = arguments.required("sep");
  const std::string_view text = self.text();
  const std::string_view needle = separator.text();
  if (needle.empty()) fail("cannot partition at an empty separator");
  const std::size_t at = FromLeft ? find_text(text, needle) : find_last_text(text, needle);
  if (at == kNowhere) return {FromLeft ? List{self, "", ""} : List{"", "", self}, Type::tuple};
  const TracedText& whole = self.traced();
  return {List{whole.slice(text.substr(0, at)), whole.slice(text.substr(at, needle.size())),
               whole.slice(text.substr(at + needle.size()))},
          Type::tuple};
}

template <bool FromLeft, bool MustFind>
Value position(const Value& self, Arguments& arguments) {
  const Value needle = arguments.required("sub");
  const Value start = arguments.optional("start");
  const Value part = get_slice(self, start, arguments.optional("end"));
  const std::string_view text = part.text();
  const auto at = FromLeft ? find_text(text, needle.text()) : find_last_text(text, needle.text());
  if (at == kNowhere && MustFind) fail("the string does not contain {}", quote(needle.text()));
  if (at == kNowhere) return -1;
  const std::int64_t skipped = start.is(Type::none) ? 0 : get_slice(self, 0, start).length();
  return skipped + count_characters(text.substr(0, at));
}

Value count_text(const Value& self, Arguments& arguments) {
  const Value needle = arguments.required("sub");
  if (needle.text().empty()) return self.length() + 1;
  return split_text(self, needle, -1).length() - 1;
}

Value replace_method(const Value& self, Arguments& arguments) {
  const Value old = arguments.required("old");
  const Value replacement = arguments.required("new");
  const std::int64_t count = arguments.optional("count", -1).integer();
  return replace(self.traced(), old.text(), replacement.traced(), count);
}

Value join_method(const Value& self, Arguments& arguments) {
  const Value parts = arguments.required("iterable").iterate();
  spend_steps(parts.items().size());
  TextBuilder out;
  std::string_view separator;
  for (const Value& part : parts.items()) {
    out.append(self.traced(), std::exchange(separator, self.text())) << part.traced();
  }
  return out.take();
}

Value format_method(const Value& self, Arguments& arguments) {
  return format_with_braces(self.traced(), arguments);
}

Value get(const Value& self, Arguments& arguments) {
  const Value* found = find(self.entries(), arguments.required("key"));
  const Value fallback = arguments.optional("default");
  return found != nullptr ? *found : fallback;
}

Value keys(const Value& self, Arguments& /*arguments*/) {
  return {self.iterate().items(), Type::view};
}

Value values(const Value& self, Arguments& /*arguments*/) {
  List result;
  for (const auto& entry : self.entries()) result.push_back(entry.second);
  return {std::move(result), Type::view};
}

Value items_method(const Value& self, Arguments& /*arguments*/) {
  return {pairs(self.entries()), Type::view};
}

Value copy(const Value& self, Arguments& /*arguments*/) { return self; }

Value count_items(const Value& self, Arguments& arguments) {
  const Value wanted = arguments.required("value");
  return std::count_if(self.items().begin(), self.items().end(),
                       [&](const Value& item) { return equal(item, wanted); });
}

Value index_of_item(const Value& self, Arguments& arguments) {
  const Value wanted = arguments.required("value");
  for (std::size_t i = 0; i < self.items().size(); ++i) {
    if (equal(self.items()[i], wanted)) return i;
  }
  fail("index(): the {} does not contain the item", self.type_name());
}

constexpr auto kStringMethods = std::to_array<Builtin>({
    {"capitalize", in_case<capitalize>},
    {"count", count_text},
    {"endswith", has_affix<false>},
    {"find", position<true, false>},
    {"format", format_method},
    {"index", position<true, true>},
    {"isalpha", all_characters<is_letter>},
    {"isdigit", all_characters<is_digit>},
    {"islower", of_text<is_lower>},
    {"isspace", all_characters<is_space>},
    {"isupper", of_text<is_upper>},
    {"join", join_method},
    {"lower", in_case<lower>},
    {"lstrip", stripped<strip_left>},
    {"partition", partition<true>},
    {"removeprefix", without_affix<true>},
    {"removesuffix", without_affix<false>},
    {"replace", replace_method},
    {"rfind", position<false, false>},
    {"rindex", position<false, true>},
    {"rpartition", partition<false>},
    {"rsplit", split_from_right},
    {"rstrip", stripped<strip_right>},
    {"split", split},
    {"splitlines", lines},
    {"startswith", has_affix<true>},
    {"strip", stripped<strip>},
    {"title", in_case<title>},
    {"upper", in_case<upper>},
});

constexpr auto kDictMethods = std::to_array<Builtin>(
    {{"copy", copy}, {"get", get}, {"items", items_method}, {"keys", keys}, {"values", values}});

constexpr auto kListMethods =
    std::to_array<Builtin>({{"copy", copy}, {"count", count_items}, {"index", index_of_item}});

/// All of a type's methods in Python. The lists of names have a space on either side of each.
struct Methods {
  std::span<const Builtin> supported;
  std::string_view unsupported;
  /// Those that change their object, which the sandbox hides.
  std::string_view forbidden;
};

Methods methods_of(const Value& value) {
  if (value.is(Type::string)) {
    return {kStringMethods,
            " casefold center encode expandtabs format_map isalnum isascii isdecimal isidentifier"
            " isnumeric isprintable istitle ljust maketrans rjust swapcase translate zfill "};
  }
  if (value.is(Type::dict)) {
    return {kDictMethods, " fromkeys ", " clear pop popitem setdefault update "};
  }
  if (value.is(Type::list) || value.is(Type::tuple)) {
    return {kListMethods, "", " append clear extend insert pop remove reverse sort "};
  }
  if (value.is_number()) return {{}, " bit_count bit_length hex is_integer to_bytes "};
  return {};
}

}  // namespace

std::optional<Value> find_method(const Value& self, std::string_view name) {
  spend_bytes(name.size());
  const Methods methods = methods_of(self);
  const Builtin* method = find_builtin(methods.supported, name);
  if (method != nullptr && !self.is_markup()) {
    return make_function(
        [self, method](Arguments& arguments) { return method->function(self, arguments); },
        self.depth());
  }
  const std::string word = " " + std::string(name) + " ";
  if (name.find(' ') != kNowhere) return std::nullopt;
  if (methods.forbidden.find(word) != kNowhere) {
    return Value::undefined(fmt::format("{}() would change a {}, which a chat template may not do",
                                        name, self.type_name()));
  }
  if (method == nullptr && methods.unsupported.find(word) == kNowhere) return std::nullopt;
  const std::string construct =
      fmt::format("the method {}() of {}", name,
                  self.is_markup() ? "a string marked as safe" : self.type_name());
  return make_function([construct](Arguments&) -> Value { refuse(construct); });
}

}  // namespace wick::jinja
