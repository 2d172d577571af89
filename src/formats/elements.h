#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "formats/bytes.h"
#include "wick/tensor.h"

namespace wick {

/// What becomes of a tensor whose dtype wick lacks: an error, or its bytes as they are.
enum class ForeignDTypes : std::uint8_t { refused, as_bytes };

/// How a file stores the elements of a tensor.
struct ElementType {
  /// The types that wick lacks, and reads into a wider one.
  enum class Narrow : std::uint8_t { no, i8, i16, u16, u32, u64, f8_e5m2 };

  /// By the name that NumPy and PyTorch give it, such as "int16", if wick can hold its values.
  static std::optional<ElementType> named(std::string_view name);

  /// In the file.
  std::int64_t size() const;

  bool operator==(const ElementType&) const = default;

  DType dtype;
  Narrow narrow = Narrow::no;
  bool big_endian = false;
};

/// The whole elements in `bytes`, as a vector on the CPU. They are copied only if `bytes` says so,
/// or if they have to be aligned or converted.
Tensor read_elements(const SharedBytes& bytes, const ElementType& type, MemoryAllowance& memory);

}  // namespace wick
