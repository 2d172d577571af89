#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/prequantized/coded_matrix.h"
#include "tasks/prequantized/scheme.h"

namespace wick::prequantized {

/// The tensors that a checkpoint has for one matrix, whose names differ only in their endings.
/// Each is checked as it is taken out of the checkpoint, and a fault names it.
class Companions {
 public:
  static constexpr DType kFloats[] = {DType::f32, DType::f16, DType::bf16};
  static constexpr DType kWords[] = {DType::i32};
  static constexpr DType kBytes[] = {DType::u8};

  Companions(StoredTensors& tensors, std::string stem)
      : tensors_(tensors), stem_(std::move(stem)) {}

  /// Null if there is none.
  const StoredTensor* find(std::string_view ending) const;
  void drop(std::string_view ending);

  /// One that is not empty, and has 2 to `most_dims` dimensions.
  StoredTensor take_matrix(std::string_view ending, std::span<const DType> dtypes, int most_dims);
  /// Dimensions of size 1 may be left out or added.
  StoredTensor take(std::string_view ending, std::span<const DType> dtypes, const Shape& shape);

  /// Where a matrix's scales lie.
  struct Scales {
    std::string_view ending;
    /// Stored as [groups, rows].
    bool are_transposed = false;
  };
  /// The shape of the matrix if its codes have that coding, or nothing if they cannot.
  using ShapeUnder = std::function<std::optional<Shape>(const Coding&)>;

  /// Takes the scales of `codes`, and chooses the scheme's coding that fits them both.
  CodedMatrix take_scaled(const StoredTensor& codes, const Scales& scales, const Scheme& scheme,
                          const ShapeUnder& shape_under);
  /// From each column's group. Empty if there is no such tensor, or the groups are in order.
  std::vector<std::int32_t> take_column_order(std::string_view ending, const CodedMatrix& matrix,
                                              const Scheme& scheme);

  [[noreturn]] void refuse(std::string_view ending, std::string_view complaint) const;

 private:
  const StoredTensor& require(std::string_view ending) const;
  StoredTensor extract(std::string_view ending, std::span<const DType> dtypes);

  StoredTensors& tensors_;
  std::string stem_;
};

/// Of the codes in a tensor that packs them along its rows.
Shape shape_of_codes(const StoredTensor& packed, int bits);

}  // namespace wick::prequantized
