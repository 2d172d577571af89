#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {
namespace {

/// The stride of a dimension of size 1 means nothing, so it is set to what cuBLASLt accepts.
MatrixRef matrix_of(const Tensor& x) {
  MatrixRef matrix{x.data(), x.stride(0), x.stride(1), x.stride(2)};
  if (x.size(2) == 1) matrix.column_stride = matrix.row_stride == 1 ? x.size(1) : 1;
  if (x.size(1) == 1) matrix.row_stride = matrix.column_stride == 1 ? x.size(2) : 1;
  return matrix;
}

bool suits_blas(const Tensor& x) {
  const MatrixRef matrix = matrix_of(x);
  return (matrix.column_stride == 1 && matrix.row_stride >= x.size(2)) ||
         (matrix.row_stride == 1 && matrix.column_stride >= x.size(1));
}

}  // namespace

void matmul(Context& context, const Tensor& a, const Tensor& b, const Tensor& out,
            const Tensor& addend, const Tensor& bias) {
  const MatmulParams params{
      .a = matrix_of(a),
      .b = matrix_of(b),
      .out = {out.data(), out.stride(0), std::max(out.stride(1), out.size(2)), 1},
      .addend = data_as<void>(addend),
      .bias = data_as<void>(bias),
      .batch = out.size(0),
      .m = out.size(1),
      .n = out.size(2),
      .k = a.size(2)};
  if (a.dtype() == b.dtype() && fits_f32(a.dtype()) && suits_blas(a) && suits_blas(b) &&
      context.multiply({params, a.dtype(), out.dtype()})) {
    return;
  }
  constexpr int kTile = 128;
  const std::int64_t tiles = params.batch * ceil_div(params.m, kTile) * ceil_div(params.n, kTile);
  const std::string type = fmt::format("Matmul<{}, {}, {}>", a.dtype(), b.dtype(), out.dtype());
  context.launch({"matmul", type, kThreads, fits_f32(a.dtype()) ? 2 : 1}, {.grid = {tiles, 1, 1}},
                 params);
}

void matmul(Context& context, const MatmulArgs& args) { matmul(context, args.a, args.b, args.out); }

}  // namespace wick::cuda::launch
