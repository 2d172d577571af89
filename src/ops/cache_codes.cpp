#include "ops/cache_codes.h"

#include "core/backend.h"
#include "ops/indexing.h"
#include "wick/attention.h"
#include "wick/ops.h"

namespace wick {
namespace {

Shape shape_of_scales(Shape shape) {
  shape[shape.rank() - 1] /= kScaleGroup;
  return shape;
}

void store_composed(const StoreCodesArgs& args) {
  const DType dtype = args.codes.dtype();
  const float largest = StoreCodesArgs::largest_code(dtype);
  const Tensor groups = args.values.to(DType::f32).view({args.values.size(0), -1, kScaleGroup});
  const Tensor scales = (amax(abs(groups), 2, true) / largest).to(DType::bf16);
  const Tensor levels = clamp(where(gt(scales, 0), groups / scales, 0), -largest, largest);
  const Tensor codes =
      (dtype == DType::u8 ? round(levels) + StoreCodesArgs::kIntegerZero : levels).to(dtype);
  store_rows(reinterpret(codes, DType::u8).flatten(1), args.rows,
             reinterpret(args.codes, DType::u8));
  store_rows(scales.squeeze(2), args.rows, args.scales);
}

}  // namespace

Codes Codes::of(const Tensor& values, DType dtype) {
  Codes made{Tensor::empty(values.shape(), dtype, values.device()),
             Tensor::empty(shape_of_scales(values.shape()), DType::bf16, values.device())};
  made.store(values, arange(values.size(0), DType::i32, values.device()));
  return made;
}

Tensor Codes::values() const {
  const Tensor wide = codes.to(DType::f32);
  const Tensor levels = codes.dtype() == DType::u8 ? wide - StoreCodesArgs::kIntegerZero : wide;
  return levels * repeat_interleave(scales, kScaleGroup, -1);
}

void Codes::store(const Tensor& values, const Tensor& rows) const {
  if (values.numel() == 0 || codes.numel() == 0) return;
  const std::int64_t width = values.numel() / values.size(0);
  const StoreCodesArgs args{values.contiguous().view({-1, width}), rows.contiguous(),
                            codes.view({-1, width}), scales.view({-1, width / kScaleGroup})};
  if (!Backend::of(values).store_codes(args)) store_composed(args);
}

Argument check_codes(Arguments& check, std::string_view name, const Tensor& codes,
                     const Tensor& scales) {
  const Argument argument = check(name, codes, Accepts::fp8);
  argument.dtype_in({DType::f8_e4m3, DType::u8}).min_rank(1);
  if (codes.size(-1) % kScaleGroup != 0) {
    argument.reject(fmt::format("have a dim that {} divides", kScaleGroup),
                    fmt::format("is {}", codes.shape()));
  }
  check(fmt::format("the scales of {}", name), scales)
      .dtype(DType::bf16)
      .shape(shape_of_scales(codes.shape()), "its shape, with dim / 32");
  return argument;
}

}  // namespace wick
