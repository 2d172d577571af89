#pragma once

#include <cstdint>
#include <string_view>

#include "formats/elements.h"
#include "formats/pickle.h"

// The only classes and functions that a PyTorch file may name, and what each stands for.
namespace wick::pytorch {

enum class Role : std::uint8_t {
  /// Of (storage, offset, sizes, strides, requires_grad, hooks, flags). The last three came later.
  tensor,
  /// The same, with a dtype before the flags.
  tensor_with_dtype,
  /// Of (tensor, ...).
  parameter,
  /// Of (function, class, arguments, attributes).
  tensor_with_attributes,
  /// Only ever an argument of that.
  tensor_class,
  /// A dict, which may start from another or from a list of pairs.
  mapping,
  /// An object whose attributes count as a dict.
  record,
  /// A class of storage, or a dtype.
  element_type,
  /// It holds no tensor.
  plain,
};

struct StoredType {
  /// Set if wick lacks the type, and then sees only bytes.
  std::string_view foreign_name;
  ElementType elements;
  std::int64_t bytes = 0;
};

/// A `pickle::FindGlobal`.
std::int64_t find_global(std::string_view module, std::string_view name);

/// Each throws if the value is no such global.
Role role_of(const pickle::Value& global);
StoredType element_type_of(const pickle::Value& global);

}  // namespace wick::pytorch
