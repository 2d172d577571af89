#pragma once

#include "binding.h"

// What stands between the brackets of x[...].
namespace wick::python {

struct NewAxis {};
struct Ellipsis {};
struct Slice {
  std::int64_t start, stop, step;
};

/// A tensor holds indices, or is a mask.
using Subscript = std::vector<std::variant<std::int64_t, Slice, NewAxis, Ellipsis, Tensor>>;

Subscript parse_subscript(nb::handle key);

/// `wick.tensor(data, dtype)`.
Tensor tensor_from(nb::handle data, std::optional<DType> dtype = {});

/// A view, and the unchecked indices that pick from its dimensions `first`, `first + 1` and so on.
struct Selection {
  Tensor view;
  int first = 0;
  Tensors indices;
};

Selection select_by(const Tensor& x, const Subscript& subscript);

}  // namespace wick::python
