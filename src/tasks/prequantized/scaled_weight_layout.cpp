#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "nn/stored_tensor.h"
#include "tasks/prequantized/companions.h"
#include "tasks/prequantized/layouts.h"
#include "tasks/prequantized/packed_codes.h"
#include "wick/ops.h"

namespace wick::prequantized {
namespace {

/// Words may be padded, so compressed-tensors keeps the shape of their codes.
std::optional<Shape> take_stated_shape(Companions& parts, const StoredTensor& codes) {
  static constexpr std::array kSizes = {DType::i64, DType::i32};
  if (codes.dtype() != DType::i32) return std::nullopt;
  const Tensor sizes = parts.take("_shape", kSizes, {codes.shape().rank()}).read();
  return Shape(sizes.to_vector<std::int64_t>());
}

std::optional<Shape> shape_under(const Coding& coding, const StoredTensor& codes,
                                 const std::optional<Shape>& stated) {
  const Shape shape = shape_of_codes(codes, coding.bits);
  const bool is_integer = coding.code == Coding::Code::integer;
  if (!stated) {
    const DType dtype = coding.code == Coding::Code::e4m3 ? DType::f8_e4m3 : DType::u8;
    const bool fits = codes.dtype() == dtype && (!is_integer || coding.bits == 8);
    return fits ? std::optional(shape) : std::nullopt;
  }
  const int last = shape.rank() - 1;
  const std::int64_t columns = (*stated)[last];
  const bool fits = is_integer &&
                    std::equal(shape.begin(), shape.begin() + last, stated->begin()) &&
                    columns <= shape[last] && columns > shape[last] - codes_per_word(coding.bits);
  return fits ? stated : std::nullopt;
}

/// They are packed down the rows, except for tiles of several rows, and in early files.
StoredTensor take_zero_points(Companions& parts, const CodedMatrix& matrix) {
  constexpr std::string_view kEnding = "_zero_point";
  const int bits = matrix.coding.bits;
  Shape shape = matrix.scales.shape();
  if (const StoredTensor* found = parts.find(kEnding); found && found->dtype() == DType::u8) {
    return parts.take(kEnding, Companions::kBytes, shape)
        .transformed(shape, DType::i32, [half = 1 << (bits - 1)](const Tensor& bytes) {
          return remainder(bytes.to(DType::i32) + half, 2 * half);
        });
  }
  const std::int64_t rows = shape[shape.rank() - 2];
  shape[shape.rank() - 2] = ceil_div(rows, codes_per_word(bits));
  const StoredTensor words = parts.take(kEnding, Companions::kWords, shape);
  return unpacked(words.transposed(), bits, rows).transposed();
}

/// ModelOpt multiplies by its own, and compressed-tensors divides.
StoredTensor take_global_scales(Companions& parts, const CodedMatrix& matrix,
                                Scheme::Method method) {
  const Shape shape{matrix.matrices()};
  if (method == Scheme::Method::modelopt) return parts.take("_scale_2", Companions::kFloats, shape);
  return parts.take("_global_scale", Companions::kFloats, shape)
      .transformed(shape, DType::f32, [](const Tensor& x) { return 1 / x.to(DType::f32); });
}

}  // namespace

std::optional<NamedMatrix> take_scaled_weight(StoredTensors& tensors, const std::string& path,
                                              const Scheme& scheme) {
  static constexpr std::array kCodes = {DType::f8_e4m3, DType::u8, DType::i32};
  const std::string stem = before(path, "_packed").value_or(path);
  // transformers holds stacked experts as bare parameters.
  if (!stem.ends_with(".weight") && !stem.ends_with("_proj")) return std::nullopt;
  if (stem == path && is_floating_point(tensors.at(path).dtype())) return std::nullopt;

  Companions parts(tensors, stem);
  const StoredTensor codes = parts.take_matrix(path.substr(stem.size()), kCodes, 3);
  const std::optional<Shape> stated = take_stated_shape(parts, codes);
  // Despite its name, the weights are multiplied by it.
  const bool has_inv = parts.find("_scale_inv") != nullptr ||
                       (scheme.method == Scheme::Method::fp8 && parts.find("_scale") == nullptr);
  CodedMatrix matrix =
      parts.take_scaled(codes, {has_inv ? "_scale_inv" : "_scale"}, scheme,
                        [&](const Coding& coding) { return shape_under(coding, codes, stated); });
  if (matrix.coding.code == Coding::Code::integer && !stated) matrix.codes = as_unsigned(codes);
  if (matrix.coding == Coding::nvfp4())
    matrix.global_scales = take_global_scales(parts, matrix, scheme.method);
  if (matrix.coding.offset == Coding::Offset::zero_point)
    matrix.offsets = take_zero_points(parts, matrix);
  // Early files have zeros there for symmetric weights.
  if (const StoredTensor* spare = parts.find("_zero_point"); spare && is_all_zero(*spare))
    parts.drop("_zero_point");
  matrix.column_order = parts.take_column_order("_g_idx", matrix, scheme);
  return NamedMatrix{stem, std::move(matrix)};
}

}  // namespace wick::prequantized
