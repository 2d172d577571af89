#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "formats/bytes.h"

// Python's pickles, of protocols 2 to 5. A pickle is a program that builds a value by calling
// functions. This reader calls none: it only notes each call, as one more value.
namespace wick::pickle {

inline constexpr std::int64_t kMaxInstructions = 10'000'000;

enum class Kind : std::uint8_t {
  none,
  /// `number` is 0 or 1.
  boolean,
  integer,
  text,
  /// A float, bytes or a huge integer. `text` has its bytes.
  opaque,
  /// A tuple or a list of `items`.
  sequence,
  set,
  /// `items` are keys and values in turn.
  dict,
  /// A class or a function. `number` is what `FindGlobal` gave for it.
  global,
  /// What calling `target` with `arguments` would give. `items` were then set in it as in a dict.
  call,
  /// Something that is kept outside the pickle, and that `target` identifies.
  persistent,
};

/// Values may be shared, and may contain themselves.
struct Value {
  Kind kind = Kind::none;
  std::int64_t number = 0;
  std::string_view text;
  std::vector<const Value*> items;
  const Value* target = nullptr;
  const Value* arguments = nullptr;
  /// A call's attributes, if it has any.
  const Value* state = nullptr;
};

/// Numbers a global, or throws to refuse it.
using FindGlobal = std::int64_t (*)(std::string_view module, std::string_view name);

/// Its values point into the bytes that it was read from.
class Pickle {
 public:
  /// Leaves `in` after the pickle's end.
  Pickle(ByteReader& in, FindGlobal find_global);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Value& root() const { return *root_; }
  /// Every value, whether or not the root leads to it.
  const std::deque<Value>& values() const { return values_; }

 private:
  std::deque<Value> values_;
  const Value* root_;
};

}  // namespace wick::pickle
