#include "text/jinja/printing.h"

#include <cmath>
#include <list>

#include "core/fail.h"
#include "text/jinja/budget.h"
#include "text/jinja/unicode.h"

namespace wick::jinja {
namespace {

/// fmt picks the same digits as Python, and the same sizes for an exponent.
std::string float_repr(double number) {
  if (std::isnan(number)) return "nan";
  std::string text = fmt::format("{}", number);
  if (text.find_first_of(".ei") == std::string::npos) text += ".0";
  return text;
}

/// Writes `text` with the characters that `escape` knows replaced; it gives "" for the others.
template <typename Escape>
void write_escaped(TextBuilder& out, const TracedText& text, Escape escape) {
  text.for_each_stretch(text.bytes(), [&](std::string_view stretch, Origin origin) {
    std::u32string plain;
    for (const char32_t c : decode(stretch)) {
      if (const std::string escaped = escape(static_cast<std::uint32_t>(c)); escaped.empty()) {
        plain += c;
      } else {
        out.append(encode(plain) + escaped, origin);
        plain.clear();
      }
    }
    out.append(encode(plain), origin);
  });
}

/// The escapes that Python and JSON share.
std::string common_escape(std::uint32_t c, char quote_mark) {
  if (c == '\\' || c == static_cast<std::uint32_t>(quote_mark)) return {'\\', static_cast<char>(c)};
  return c == '\n' ? "\\n" : c == '\r' ? "\\r" : c == '\t' ? "\\t" : "";
}

void write_string_repr(TextBuilder& out, const TracedText& text) {
  const auto has = [&](char c) { return text.bytes().find(c) != std::string::npos; };
  const std::string_view mark = has('\'') && !has('"') ? "\"" : "'";
  write_escaped(out << mark, text, [&](std::uint32_t c) {
    std::string escaped = common_escape(c, mark.front());
    if (!escaped.empty() || is_printable(c)) return escaped;
    if (c <= 0xFF) return fmt::format("\\x{:02x}", c);
    return c <= 0xFFFF ? fmt::format("\\u{:04x}", c) : fmt::format("\\U{:08x}", c);
  });
  out << mark;
}

void write_repr(TextBuilder& out, const Value& value) {
  std::string_view separator;
  const auto next = [&]() -> TextBuilder& { return out << std::exchange(separator, ", "); };
  switch (value.type()) {
    case Type::undefined: out << "Undefined"; break;
    case Type::none: out << "None"; break;
    case Type::boolean: out << (value.truthy() ? "True" : "False"); break;
    // Templates number some tokens, as in <|image_1|>.
    case Type::integer: out.append(std::to_string(value.integer()), Origin::model); break;
    case Type::floating: out << float_repr(value.number()); break;
    case Type::string:
      write_string_repr(out << (value.is_markup() ? "Markup(" : ""), value.traced());
      out << (value.is_markup() ? ")" : "");
      break;
    case Type::list:
    case Type::tuple:
      out << (value.is(Type::list) ? "[" : "(");
      for (const Value& item : value.items()) write_repr(next(), item);
      out << (value.is(Type::list) ? "]" : value.length() == 1 ? ",)" : ")");
      break;
    case Type::dict:
      out << "{";
      for (const auto& [key, item] : value.entries()) {
        write_repr(next(), key);
        write_repr(out << ": ", item);
      }
      out << "}";
      break;
    default: refuse(fmt::format("printing a {}", value.type_name()));
  }
}

class JsonWriter {
 public:
  JsonWriter(TextBuilder& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value) {
    if (value.is(Type::string)) {
      write_string(value.traced());
    } else if (value.is(Type::list) || value.is(Type::tuple)) {
      write_all("[", value.items(), "]", [&](const Value& item) { write(item); });
    } else if (value.is(Type::dict)) {
      write_dict(value.entries());
    } else {
      out_ << scalar(value);
    }
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is(Type::none)) return "null";
    if (value.is(Type::boolean)) return value.truthy() ? "true" : "false";
    if (!value.is_number()) fail("a {} cannot be written as JSON", value.defined().type_name());
    if (std::isinf(value.number())) return value.number() > 0 ? "Infinity" : "-Infinity";
    return std::isnan(value.number()) ? "NaN" : repr(value).bytes();
  }

  void write_string(const TracedText& text) {
    write_escaped(out_ << "\"", text, [&](std::uint32_t c) {
      std::string escaped = c == '\b' ? "\\b" : c == '\f' ? "\\f" : common_escape(c, '"');
      if (!escaped.empty() || (c >= ' ' && (c <= '~' || !style_.ensure_ascii))) return escaped;
      if (c <= 0xFFFF) return fmt::format("\\u{:04x}", c);
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (c >> 10), 0xDC00 + (c & 0x3FF));
    });
    out_ << "\"";
  }

  void write_dict(const Entries& entries) {
    std::list<const Entries::value_type*> order;
    for (const auto& entry : entries) order.push_back(&entry);
    if (style_.sort_keys) {
      order.sort([](const auto* a, const auto* b) { return less(a->first, b->first); });
    }
    write_all("{", order, "}", [&](const auto* entry) {
      write_string(entry->first.is(Type::string) ? entry->first.traced()
                                                 : TracedText(scalar(entry->first)));
      out_ << style_.key_separator;
      write(entry->second);
    });
  }

  template <typename Items, typename WriteItem>
  void write_all(std::string_view open, const Items& items, std::string_view close,
                 WriteItem write_item) {
    out_ << open;
    ++level_;
    std::string_view separator;
    for (const auto& item : items) {
      out_ << std::exchange(separator, style_.item_separator);
      start_line();
      write_item(item);
    }
    --level_;
    if (!items.empty()) start_line();
    out_ << close;
  }

  void start_line() {
    if (style_.indent) (out_ << "\n").repeat(*style_.indent, level_);
  }

  TextBuilder& out_;
  const JsonStyle& style_;
  int level_ = 0;
};

}  // namespace

TracedText str(const Value& value) {
  if (value.is(Type::undefined)) return {};
  if (!value.is(Type::string)) return repr(value);
  spend_bytes(value.traced().memory());
  return value.traced();
}

TracedText repr(const Value& value) {
  TextBuilder out;
  write_repr(out, value);
  return out.take();
}

Value escape(const Value& value) {
  if (value.is_markup()) return value;
  TextBuilder out;
  write_escaped(out, str(value), [](std::uint32_t c) -> std::string {
    if (c == '"' || c == '\'') return fmt::format("&#{};", c);
    return c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : "";
  });
  return {out.take(), /*markup=*/true};
}

TracedText to_json(const Value& value, const JsonStyle& style) {
  TextBuilder out;
  JsonWriter(out, style).write(value);
  return out.take();
}

}  // namespace wick::jinja
