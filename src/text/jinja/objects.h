#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "text/jinja/budget.h"
#include "text/jinja/value.h"

namespace wick::jinja {

/// Something to call: a macro, a global function or a bound method.
using Callable = std::function<Value(Arguments&)>;

/// `depth` is that of the value that `callable` holds, if any.
Value make_function(Callable callable, int depth = 0);

/// What `namespace()` makes: the only value that a template can change.
class Namespace : public Object {
 public:
  std::string_view type_name() const override { return "namespace"; }
  Value attribute(std::string_view name) override;
  void set(const Value& name, Value value);

 private:
  friend class Namespaces;

  Entries entries_;
  Reservation reservation_{sizeof(Namespace)};
};

/// Keeps every namespace of a rendering, and empties them all before it lets any go. So a cycle of
/// them does not leak, and a long chain of them is not freed by recursion.
class Namespaces {
 public:
  Namespaces() = default;
  ~Namespaces();
  Namespaces(const Namespaces&) = delete;
  Namespaces& operator=(const Namespaces&) = delete;

  Value make(const Entries& entries);

 private:
  std::vector<std::shared_ptr<Namespace>> all_;
};

/// The `loop` variable. It looks ahead only when asked to, as Jinja's does, which shows when the
/// loop's `if` reads a namespace that its body changes.
class Loop : public Object {
 public:
  using Condition = std::function<bool(const Value&)>;

  /// An empty condition accepts every item.
  Loop(const Value& iterable, Condition condition)
      : source_(iterable.iterate()), condition_(std::move(condition)) {}

  /// Moves to the next item, and returns it.
  std::optional<Value> advance();
  /// Ends the use of the condition, which must not be called once its statement is over.
  void finish();

  std::string_view type_name() const override { return "loop"; }
  int depth() const override { return source_.depth() + 1; }
  Value attribute(std::string_view name) override;

 private:
  /// Tests items until `count` are accepted, and says whether that many are.
  bool accept(std::size_t count);

  Value source_;
  Condition condition_;
  std::size_t tested_ = 0;
  std::vector<const Value*> accepted_;
  /// Counts from 1, as `loop.index` does.
  std::size_t index_ = 0;
  Reservation reservation_{sizeof(Loop)};
};

}  // namespace wick::jinja
