#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "text/jinja/value.h"

namespace wick::jinja {

struct Expression {
  /// The comments give each kind's operands.
  enum class Kind : std::uint8_t {
    constant,
    variable,
    list,         // the items
    tuple,        // the items
    dict,         // a key, its value, and so on
    attribute,    // the object; `constant` is the attribute's name
    item,         // the object, the key
    slice,        // the object, start, stop, step
    call,         // the function, the arguments
    filter,       // the value, the arguments
    test,         // the value, the arguments
    sign,         // the number; `constant` is 1 or -1
    negation,     // the condition
    binary,       // left, right
    comparison,   // a chain like a < b <= c; `labels` are the operators
    conjunction,  // left, right
    disjunction,  // left, right
    conditional,  // the value, the condition, the alternative
  };

  Kind kind = Kind::constant;
  int line = 0;
  /// Of the tree below, which is limited so that code may recurse over it.
  int depth = 1;
  /// Of the variable, function, filter, test or operator.
  std::string name;
  Value constant;
  std::vector<Expression> operands;
  /// In a call, filter or test: the names of the last arguments, or the * or ** before them.
  std::vector<std::string> labels;
};

struct Statement;
using Block = std::vector<Statement>;

/// Plain text prints a constant.
struct Print {
  Expression value;
};

struct If {
  struct Branch {
    Expression condition;
    Block body;
  };

  std::vector<Branch> branches;
  Block otherwise;
};

struct For {
  Expression target;
  Expression iterable;
  std::optional<Expression> condition;
  Block body;
  Block otherwise;
};

/// A target is a variable, an attribute of a namespace, or a tuple of targets.
struct Set {
  Expression target;
  Expression value;
};

/// The variable that holds a Capture's text. No template can spell it.
inline constexpr std::string_view kCapturedText = "captured text";

/// A `set` block, or without a target a `filter` block.
struct Capture {
  std::optional<Expression> target;
  /// The filters, applied to kCapturedText.
  Expression value;
  Block body;
};

/// A block with a scope of its own: `with`, or transformers' `generation`.
struct With {
  std::vector<Set> assignments;
  Block body;
};

struct Macro {
  struct Parameter {
    std::string name;
    std::optional<Expression> fallback;
  };

  std::string name;
  std::vector<Parameter> parameters;
  Block body;
};

/// Where a statement sends the loop around it.
enum class Flow : std::uint8_t { onward, next_item, leave_loop };

struct Statement {
  std::variant<Print, If, For, Set, Capture, With, Macro, Flow> node;
};

}  // namespace wick::jinja
