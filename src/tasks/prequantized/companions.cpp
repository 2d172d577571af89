#include "tasks/prequantized/companions.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/fail.h"

namespace wick::prequantized {
namespace {

Shape without_ones(const Shape& shape) {
  Shape rest;
  for (const std::int64_t size : shape) {
    if (size != 1) rest.push_back(size);
  }
  return rest;
}

std::span<const DType> scale_dtypes(const Coding& coding) {
  static constexpr std::array kE4m3 = {DType::f8_e4m3, DType::u8};
  static constexpr std::array kFloatsOrExponents = {DType::f32, DType::f16, DType::bf16, DType::u8};
  if (coding == Coding::nvfp4()) return kE4m3;
  if (coding == Coding::mxfp4()) return Companions::kBytes;
  if (coding.code == Coding::Code::e4m3) return kFloatsOrExponents;
  return Companions::kFloats;
}

}  // namespace

const StoredTensor* Companions::find(std::string_view ending) const {
  const auto found = tensors_.find(stem_ + std::string(ending));
  return found != tensors_.end() ? &found->second : nullptr;
}

void Companions::drop(std::string_view ending) { tensors_.erase(stem_ + std::string(ending)); }

void Companions::refuse(std::string_view ending, std::string_view complaint) const {
  fail("tensor {} {}; download the model again, with the config that came with the weights",
       quote(stem_ + std::string(ending)), complaint);
}

const StoredTensor& Companions::require(std::string_view ending) const {
  const StoredTensor* tensor = find(ending);
  if (tensor == nullptr) refuse(ending, "is missing, and a quantized matrix needs it");
  return *tensor;
}

StoredTensor Companions::extract(std::string_view ending, std::span<const DType> dtypes) {
  StoredTensor tensor = require(ending);
  if (std::ranges::count(dtypes, tensor.dtype()) == 0) {
    refuse(ending, fmt::format("is stored as {}, for {}", tensor.dtype(),
                               listed(dtypes, " or ", [](DType each) { return to_string(each); })));
  }
  drop(ending);
  return tensor;
}

StoredTensor Companions::take_matrix(std::string_view ending, std::span<const DType> dtypes,
                                     int most_dims) {
  StoredTensor tensor = extract(ending, dtypes);
  const Shape& shape = tensor.shape();
  if (shape.rank() < 2 || shape.rank() > most_dims || shape.numel() == 0)
    refuse(ending, fmt::format("is {} {}, which holds no matrix of codes", tensor.dtype(), shape));
  return tensor;
}

StoredTensor Companions::take(std::string_view ending, std::span<const DType> dtypes,
                              const Shape& shape) {
  const StoredTensor tensor = extract(ending, dtypes);
  if (without_ones(tensor.shape()) != without_ones(shape)) {
    refuse(ending, fmt::format("has shape {}, but its matrix and the config imply {}",
                               tensor.shape(), shape));
  }
  return tensor.shape() == shape ? tensor : tensor.reshaped(shape);
}

CodedMatrix Companions::take_scaled(const StoredTensor& codes, const Scales& scales,
                                    const Scheme& scheme, const ShapeUnder& shape_under) {
  const std::string module = stem_.substr(0, stem_.rfind('.'));
  std::vector<Coding> codings = scheme.codings();
  std::erase_if(codings, [&](const Coding& coding) { return !shape_under(coding); });
  if (codings.empty()) {
    fail(
        "the {} {} codes of {} fit no quantization that the config declares; download the model "
        "again, with the config that came with the weights",
        codes.dtype(), codes.shape(), quote(module));
  }

  const auto shape_of_scales = [&](const Coding& coding) {
    const Shape tiles = coding.tiles_of(*shape_under(coding));
    return scales.are_transposed ? Shape{tiles[1], tiles[0]} : tiles;
  };
  const StoredTensor& stored = require(scales.ending);
  const auto misfits = [&](const Coding& coding) {
    return std::ranges::count(scale_dtypes(coding), stored.dtype()) == 0 ||
           without_ones(stored.shape()) != without_ones(shape_of_scales(coding));
  };
  // If none fits, taking the scales says how they differ.
  if (!std::ranges::all_of(codings, misfits)) std::erase_if(codings, misfits);
  // Configs name modules as their tools saw them, which is not always as they are stored. So the
  // name only decides among the codings that fit.
  const auto named = codings.size() > 1 ? scheme.coding_of(module, true) : std::nullopt;
  const Coding coding = named && std::ranges::count(codings, *named) > 0 ? *named : codings.front();
  const StoredTensor taken = take(scales.ending, scale_dtypes(coding), shape_of_scales(coding));
  return {coding, *shape_under(coding), codes, scales.are_transposed ? taken.transposed() : taken};
}

std::vector<std::int32_t> Companions::take_column_order(std::string_view ending,
                                                        const CodedMatrix& matrix,
                                                        const Scheme& scheme) {
  static constexpr std::array kIndices = {DType::i32, DType::i64};
  const std::int64_t tile_columns = matrix.coding.tile_columns;
  const bool is_required = scheme.has_act_order && matrix.coding.code == Coding::Code::integer &&
                           tile_columns != Coding::kWhole;
  if (!is_required && find(ending) == nullptr) return {};
  if (matrix.shape.rank() != 2) refuse(ending, "belongs to a stack of matrices");
  const std::int64_t columns = matrix.shape[1];
  const auto groups = take(ending, kIndices, {columns}).read().to_vector<std::int64_t>();
  // compressed-tensors starts out with these, and some of its files keep them.
  if (std::ranges::count(groups, -1) == columns) return {};

  std::vector<std::int32_t> order(columns);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](std::int32_t column) { return std::pair(groups[column], column); });
  const std::int64_t size = tile_columns == Coding::kWhole ? columns : tile_columns;
  for (std::int64_t i = 0; i < columns; ++i) {
    if (groups[order[i]] != i / size)
      refuse(ending,
             fmt::format("does not divide the {} columns into groups of {}", columns, size));
  }
  if (std::ranges::is_sorted(order)) order.clear();
  return order;
}

Shape shape_of_codes(const StoredTensor& packed, int bits) {
  Shape shape = packed.shape();
  shape[shape.rank() - 1] *= size_of(packed.dtype()) * 8 / bits;
  return shape;
}

}  // namespace wick::prequantized
