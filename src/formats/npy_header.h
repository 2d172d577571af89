#pragma once

#include <string>
#include <string_view>

#include "formats/elements.h"

// An npy file is a magic string, a version, a length, that many bytes that spell a Python dict, and
// then the elements.
namespace wick::npy {

inline constexpr std::string_view kMagic = "\x93NUMPY";

struct Header {
  ElementType type;
  Shape shape;
  bool fortran_order = false;
};

/// Leaves `in` at the first element.
Header read_header(ByteReader& in);

/// For elements in row-major order, which it aligns. Throws if NumPy lacks the dtype.
std::string format_header(const Shape& shape, DType dtype);

}  // namespace wick::npy
