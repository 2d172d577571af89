#pragma once

#include <optional>
#include <string_view>

#include "text/jinja/value.h"

namespace wick::jinja {

/// The arguments of a call. The function takes its parameters in order, each from the next position
/// or else by its name, and the caller then checks that nothing is left.
class Arguments {
 public:
  Arguments(std::string_view function, List positional, Entries named = {})
      : function_(function), positional_(std::move(positional)), named_(std::move(named)) {}

  std::string_view function() const { return function_; }
  bool has_positional() const { return taken_ < positional_.size(); }

  std::optional<Value> take(std::string_view name);
  Value required(std::string_view name);
  Value optional(std::string_view name, const Value& fallback = {});

  /// Python's *args and **kwargs.
  List rest();
  Entries rest_named();

  void check_all_taken() const;

 private:
  std::string_view function_;
  List positional_;
  Entries named_;
  std::size_t taken_ = 0;
};

}  // namespace wick::jinja
