#include "text/jinja/value.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "text/jinja/budget.h"
#include "text/jinja/unicode.h"

namespace wick::jinja {
namespace {

/// About what a payload takes apart from its contents.
constexpr std::size_t kPayloadBytes = 96;

int checked_depth(int depth) {
  check_depth(depth, kMaxValueDepth, "values");
  return depth;
}

bool equal_items(const List& a, const List& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), equal);
}

bool equal_entries(const Entries& a, const Entries& b) {
  return a.size() == b.size() && std::all_of(a.begin(), a.end(), [&](const auto& entry) {
           const Value* other = find(b, entry.first);
           return other != nullptr && equal(entry.second, *other);
         });
}

}  // namespace

struct Value::Text {
  Text(TracedText content, bool is_markup)
      : reservation(kPayloadBytes + content.memory()),
        text(std::move(content)),
        markup(is_markup) {}

  Reservation reservation;
  TracedText text;
  bool markup;
};

struct Value::Sequence {
  explicit Sequence(List content)
      : reservation(kPayloadBytes + content.size() * sizeof(Value)), items(std::move(content)) {
    for (const Value& item : items) depth = std::max(depth, checked_depth(item.depth() + 1));
  }

  Reservation reservation;
  List items;
  int depth = 1;
  /// How many items a generator has given.
  std::size_t consumed = 0;
};

struct Value::Mapping {
  explicit Mapping(Entries content)
      : reservation(kPayloadBytes + content.size() * 2 * sizeof(Value)),
        entries(std::move(content)) {
    for (const auto& [key, value] : entries) {
      depth = std::max(depth, checked_depth(std::max(key.depth(), value.depth()) + 1));
    }
  }

  Reservation reservation;
  Entries entries;
  int depth = 1;
};

Value::Value() = default;
Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value&) = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

Value::Value(double number) : type_(Type::floating), floating_(number) {}

Value::Value(TracedText text, bool markup)
    : type_(Type::string), payload_(std::make_shared<Text>(std::move(text), markup)) {}

Value::Value(std::string text) : Value(TracedText(std::move(text))) {}

Value::Value(std::string_view text) : Value(std::string(text)) {}

Value::Value(const char* text) : Value(std::string(text)) {}

Value::Value(List items, Type type)
    : type_(type), payload_(std::make_shared<Sequence>(std::move(items))) {}

Value::Value(Entries entries)
    : type_(Type::dict), payload_(std::make_shared<Mapping>(std::move(entries))) {}

Value::Value(std::shared_ptr<Object> object) : type_(Type::object), payload_(std::move(object)) {
  checked_depth(depth());
}

Value Value::undefined(std::string reason) {
  Value value(std::move(reason));
  value.type_ = Type::undefined;
  return value;
}

std::string_view Value::type_name() const {
  constexpr std::array kNames = {"undefined", "None",  "bool",  "int",       "float",     "str",
                                 "list",      "tuple", "range", "dict view", "generator", "dict"};
  return is(Type::object) ? object().type_name() : kNames[static_cast<std::size_t>(type_)];
}

bool Value::is_markup() const {
  return is(Type::string) && static_cast<const Text*>(payload_.get())->markup;
}

int Value::depth() const {
  if (has_items()) return static_cast<const Sequence*>(payload_.get())->depth;
  if (is(Type::dict)) return static_cast<const Mapping*>(payload_.get())->depth;
  return is(Type::object) ? object().depth() : 0;
}

void Value::fail_expected(std::string_view expected) const {
  fail("expected {}, found {}", expected, defined().type_name());
}

std::int64_t Value::integer() const {
  if (!is_integer()) fail_expected("an integer");
  return integer_;
}

double Value::number() const {
  if (!is_number()) fail_expected("a number");
  return is_integer() ? static_cast<double>(integer_) : floating_;
}

const TracedText& Value::traced() const {
  if (!is(Type::string)) fail_expected("a string");
  return static_cast<const Text*>(payload_.get())->text;
}

const List& Value::items() const {
  if (!has_items()) fail_expected("a list");
  return static_cast<const Sequence*>(payload_.get())->items;
}

const Entries& Value::entries() const {
  if (!is(Type::dict)) fail_expected("a dict");
  return static_cast<const Mapping*>(payload_.get())->entries;
}

Object& Value::object() const {
  if (!is(Type::object)) fail_expected("a function or namespace");
  return *static_cast<Object*>(payload_.get());
}

const Value& Value::defined() const {
  if (is(Type::undefined)) fail("{}", static_cast<const Text*>(payload_.get())->text.bytes());
  return *this;
}

bool Value::truthy() const {
  if (is_number()) return number() != 0;
  if (is(Type::string)) return !text().empty();
  return is(Type::generator) || is(Type::object) || (!is(Type::none) && length() > 0);
}

std::int64_t Value::length() const {
  if (is(Type::undefined)) return 0;
  if (is(Type::string)) return count_characters(text());
  if (is(Type::dict)) return std::ssize(entries());
  if (!has_items() || is(Type::generator)) fail_expected("something with a length");
  return std::ssize(items());
}

Value Value::iterate(std::size_t at_most) const {
  List list;
  if (is(Type::generator)) {
    Sequence& source = *static_cast<Sequence*>(payload_.get());
    while (source.consumed < source.items.size() && list.size() < at_most) {
      list.push_back(source.items[source.consumed++]);
    }
  } else if (has_items()) {
    Value same = *this;
    same.type_ = Type::list;
    return same;
  } else if (is(Type::string)) {
    const Characters characters(traced());
    for (std::size_t i = 0; i < characters.codes.size(); ++i)
      list.emplace_back(characters.encode(i, i + 1));
  } else if (is(Type::dict)) {
    for (const auto& entry : entries()) list.push_back(entry.first);
  } else if (!is(Type::undefined)) {
    fail_expected("something to loop over");
  }
  return list;
}

Value Object::attribute(std::string_view name) {
  return Value::undefined(fmt::format("the {} has no {}", type_name(), quote(name)));
}

Value Object::call(Arguments& /*arguments*/) { fail("cannot call a {}", type_name()); }

bool equal(const Value& a, const Value& b) {
  spend_steps(1);
  if (a.is_integer() && b.is_integer()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.type() != b.type()) return false;
  switch (a.type()) {
    case Type::string:
      if (a.text().size() == b.text().size()) spend_bytes(a.text().size());
      return a.text() == b.text();
    case Type::list:
    case Type::tuple:
    case Type::range: return equal_items(a.items(), b.items());
    case Type::view: refuse("comparing the keys(), values() or items() of dicts");
    case Type::generator: return &a.items() == &b.items();
    case Type::dict: return equal_entries(a.entries(), b.entries());
    case Type::object: return &a.object() == &b.object();
    default: return true;
  }
}

bool less(const Value& a, const Value& b) {
  spend_steps(1);
  if (a.is_integer() && b.is_integer()) return a.integer() < b.integer();
  if (a.is_number() && b.is_number()) return a.number() < b.number();
  if (a.is(Type::string) && b.is(Type::string)) {
    spend_bytes(std::min(a.text().size(), b.text().size()));
    return a.text() < b.text();  // UTF-8 sorts as its code points do.
  }
  if (a.type() != b.type() || !(a.is(Type::list) || a.is(Type::tuple))) {
    fail("cannot order {} and {}", a.defined().type_name(), b.defined().type_name());
  }
  const List& left = a.items();
  const List& right = b.items();
  const auto [x, y] = std::mismatch(left.begin(), left.end(), right.begin(), right.end(), equal);
  return y != right.end() && (x == left.end() || less(*x, *y));
}

const Value* find(const Entries& entries, const Value& key) {
  for (const auto& entry : entries) {
    if (equal(entry.first, key)) return &entry.second;
  }
  return nullptr;
}

void assign(Entries& entries, const Value& key, Value value) {
  if (key.is(Type::list) || key.is(Type::dict)) fail("a {} cannot be a key", key.type_name());
  for (auto& entry : entries) {
    if (equal(entry.first, key)) {
      entry.second = std::move(value);
      return;
    }
  }
  entries.emplace_back(key, std::move(value));
}

List pairs(const Entries& entries) {
  List list;
  for (const auto& [key, value] : entries) list.emplace_back(List{key, value}, Type::tuple);
  return list;
}

}  // namespace wick::jinja
