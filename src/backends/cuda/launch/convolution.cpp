#include "backends/cuda/kernels/image_params.h"
#include "backends/cuda/launch/common.h"
#include "core/correlation.h"

// Where cuDNN does not serve, windows are unfolded into the columns of a matrix for `matmul`, as
// many at a time as fit a fixed amount of memory.
namespace wick::cuda::launch {
namespace {

constexpr std::int64_t kUnfoldedBytes = std::int64_t{128} << 20;
/// Tensor cores want rows that start on such a multiple of elements.
constexpr std::int64_t kRowAlignment = 8;

/// Calls visit(windows) for runs of the windows of `out`, each of which takes `bytes_per_window`.
void for_each_window_run(const Tensor& out, std::int64_t bytes_per_window, const auto& visit) {
  const std::int64_t total = out.size(0) * out.size(2) * out.size(3);
  const std::int64_t most =
      round_up(std::min(ceil_div(kUnfoldedBytes, bytes_per_window), total), kRowAlignment);
  for (std::int64_t first = 0; first < total; first += most) {
    visit(WindowColumns{.row_stride = most,
                        .first = first,
                        .count = std::min(most, total - first),
                        .height = out.size(2),
                        .width = out.size(3)});
  }
}

/// Allocates the matrix of `windows`, as [groups, rows, windows].
Tensor allocate_columns(WindowColumns& windows, std::int64_t groups, std::int64_t rows, DType dtype,
                        Device device) {
  const Tensor matrix = Tensor::empty({groups, rows, windows.row_stride}, dtype, device);
  windows.matrix = matrix.data();
  return matrix.narrow(2, 0, windows.count);
}

/// [groups, a group's channels × taps, windows].
Tensor unfold(Context& context, const Tensor& images, std::int64_t groups, WindowColumns windows,
              const Window& rows, const Window& columns) {
  const std::int64_t channels = images.size(1);
  Tensor matrix = allocate_columns(windows, groups, channels / groups * rows.size * columns.size,
                                   images.dtype(), images.device());
  context.launch({"convolution", images.dtype() == DType::f32 ? "Unfold<u32>" : "Unfold<u16>"},
                 over_items(channels * windows.count),
                 UnfoldParams{windows, images.data(), channels, images.size(2), images.size(3),
                              rows, columns});
  return matrix;
}

void correlate(Context& context, const Correlation& job) {
  const Tensor& out = job.out;
  const Tensor filters = job.weight.contiguous().flatten(2);
  const std::int64_t groups = filters.size(0);
  const std::int64_t bytes =
      groups * filters.size(2) * size_of(out.dtype()) + out.size(1) * size_of(DType::f32);
  for_each_window_run(out, bytes, [&](WindowColumns windows) {
    const Tensor seen = unfold(context, job.source, groups, windows, job.rows, job.columns);
    const Tensor sums =
        allocate_columns(windows, groups, filters.size(1), DType::f32, out.device());
    matmul(context, filters, seen, sums);
    const StoreSumsParams params{
        .windows = windows,
        .images = out.data(),
        .strides = {out.stride(0), out.stride(1), out.stride(2), out.stride(3)},
        .channels = out.size(1),
        .bias = data_as<void>(job.bias)};
    context.launch({"convolution", fmt::format("StoreSums<{}>", out.dtype())},
                   over_items(params.channels * windows.count), params);
  });
}

void sum_weight_gradient(Context& context, const ConvolutionArgs& args) {
  const Tensor weight = args.weight.view({args.groups, args.weight.size(0) / args.groups, -1});
  const bool is_f32 = weight.dtype() == DType::f32;
  const Tensor sums = is_f32 ? weight : Tensor::empty(weight.shape(), DType::f32, weight.device());
  const std::int64_t rows = args.groups * (weight.size(1) + weight.size(2));
  for_each_window_run(args.y, rows * size_of(weight.dtype()), [&](const WindowColumns& windows) {
    const Tensor gradients = unfold(context, args.y, args.groups, windows, {}, {});
    const Tensor seen = unfold(context, args.x, args.groups, windows, args.rows, args.columns);
    matmul(context, gradients, seen.transpose(1, 2), sums, windows.first > 0 ? sums : Tensor());
  });
  if (!is_f32) copy(context, {sums, weight});
}

}  // namespace

bool convolve(Context& context, const ConvolutionArgs& args) {
  if (context.convolve(args)) {
    if (!args.bias.defined()) return true;
    const Tensor out = args.channels_last ? with_channels_last(args.y) : args.result();
    const Shape strides = args.channels_last ? Shape{0, 0, 0, 1} : Shape{0, 1, 0, 0};
    binary(context, {BinaryOp::add, out, as_strided(args.bias, out.shape(), strides), out});
  } else if (args.pass == ConvolutionPass::weight_gradient) {
    sum_weight_gradient(context, args);
  } else {
    for_each_correlation(args, [&](const Correlation& job) { correlate(context, job); });
  }
  return true;
}

}  // namespace wick::cuda::launch
