#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/traced_text.h"

namespace wick::jinja {

class Arguments;
class Object;
class Value;

using List = std::vector<Value>;
/// A dict's keys and values, in the order in which they were added.
using Entries = std::vector<std::pair<Value, Value>>;

/// Python's types, as far as a template can tell them apart.
enum class Type : std::uint8_t {
  undefined,
  none,
  boolean,
  integer,
  floating,
  string,
  list,
  tuple,
  range,
  /// What a dict's keys(), values() and items() give.
  view,
  /// What `map` and `select` give: always true, without a length, and used up by reading.
  generator,
  dict,
  object,
};

/// A cheap handle to a Python value. As in Jinja's immutable sandbox, lists and dicts never change,
/// so they cannot hold themselves; and their depth is limited, so code may recurse over them.
class Value {
 public:
  /// None.
  Value();
  template <std::integral T>
  Value(T number) : Value() {
    type_ = std::same_as<T, bool> ? Type::boolean : Type::integer;
    integer_ = static_cast<std::int64_t>(number);
  }
  Value(double number);
  /// `text` is UTF-8. Markup is what `safe` makes: it escapes the strings that are added to it.
  Value(TracedText text, bool markup = false);
  Value(std::string text);
  Value(std::string_view text);
  Value(const char* text);
  Value(List items, Type type = Type::list);
  /// The keys must differ.
  Value(Entries entries);
  Value(std::shared_ptr<Object> object);
  /// `reason` becomes the error if the value is ever needed.
  static Value undefined(std::string reason);

  // Out of line, which halves the time that the interpreter takes to compile.
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  Type type() const { return type_; }
  std::string_view type_name() const;
  bool is(Type type) const { return type_ == type; }
  /// In Python, a bool is an int.
  bool is_integer() const { return is(Type::boolean) || is(Type::integer); }
  bool is_number() const { return is_integer() || is(Type::floating); }
  /// Whether `items` applies.
  bool has_items() const { return type_ >= Type::list && type_ <= Type::generator; }
  bool is_markup() const;
  int depth() const;

  // Each of these throws for a value of another type.
  std::int64_t integer() const;
  double number() const;
  const TracedText& traced() const;
  const std::string& text() const { return traced().bytes(); }
  const List& items() const;
  const Entries& entries() const;
  Object& object() const;

  /// Throws if this is undefined.
  const Value& defined() const;
  bool truthy() const;
  std::int64_t length() const;
  /// A list of what a `for` loop sees. Only a generator heeds `at_most`, and keeps the rest.
  Value iterate(std::size_t at_most = SIZE_MAX) const;

 private:
  struct Text;
  struct Sequence;
  struct Mapping;

  [[noreturn]] void fail_expected(std::string_view expected) const;

  Type type_ = Type::none;
  union {
    std::int64_t integer_ = 0;
    double floating_;
  };
  /// A Text, Sequence, Mapping or Object, as the type says.
  std::shared_ptr<void> payload_;
};

/// A value with behaviour of its own: a namespace, a loop, or something to call.
class Object {
 public:
  virtual ~Object() = default;

  virtual std::string_view type_name() const = 0;
  /// One more than the depth of the values that die with it.
  virtual int depth() const { return 0; }
  virtual Value attribute(std::string_view name);
  virtual bool callable() const { return false; }
  virtual Value call(Arguments& arguments);
};

/// Python's == and <.
bool equal(const Value& a, const Value& b);
bool less(const Value& a, const Value& b);

/// The value of a key, or null.
const Value* find(const Entries& entries, const Value& key);
/// Adds a key, or replaces its value.
void assign(Entries& entries, const Value& key, Value value);
/// A (key, value) tuple for each entry.
List pairs(const Entries& entries);

}  // namespace wick::jinja
