#include "tasks/prequantized/companions.h"
#include "tasks/prequantized/layouts.h"
#include "wick/ops.h"

namespace wick::prequantized {

std::optional<NamedMatrix> take_mlx_weight(StoredTensors& tensors, const std::string& path,
                                           const Scheme& scheme) {
  const std::optional<std::string> module = before(path, ".weight");
  if (!module || is_floating_point(tensors.at(path).dtype())) return std::nullopt;
  Companions parts(tensors, *module + '.');
  const StoredTensor codes = parts.take_matrix("weight", Companions::kWords, 3);
  CodedMatrix matrix = parts.take_scaled(codes, {"scales"}, scheme, [&](const Coding& coding) {
    return shape_of_codes(codes, coding.bits);
  });
  if (matrix.coding.offset == Coding::Offset::bias)
    matrix.offsets = parts.take("biases", Companions::kFloats, matrix.scales.shape());
  if (matrix.coding == Coding::nvfp4() && parts.find("global_scale") != nullptr) {
    // It is the largest weight, which the largest code and the largest scale make.
    constexpr double kLargest = 6 * 448;
    const Shape shape{matrix.matrices()};
    matrix.global_scales = parts.take("global_scale", Companions::kFloats, shape)
                               .transformed(shape, DType::f32, [](const Tensor& x) {
                                 return x.to(DType::f32) / kLargest;
                               });
  }
  return NamedMatrix{path, std::move(matrix)};
}

}  // namespace wick::prequantized
