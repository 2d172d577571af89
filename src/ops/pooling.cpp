#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/images.h"

namespace wick {
namespace {

void run_pool(PoolArgs args) {
  if (args.y.numel() == 0) return;
  for (Tensor* tensor : {&args.x, &args.y, &args.places}) {
    if (tensor->defined()) *tensor = tensor->contiguous().flatten(0, 1);
  }
  Backend::of(args.x).pool(args);
}

Tensor pooled(std::string_view op, const Tensor& x, const PoolAxis& rows, const PoolAxis& columns,
              bool takes_highest) {
  const Shape shape = {x.size(0), x.size(1), rows.outputs, columns.outputs};
  Tensor y = Tensor::empty(shape, x.dtype(), x.device());
  const Tensor places = takes_highest ? Tensor::empty(shape, DType::i64, x.device()) : Tensor();
  Recording step(op, x);
  if (step) {
    step.on(x, [rows, columns, saved = Saved(places), sizes = x.shape()](const Tensor& g) {
      Tensor gradient = Tensor::empty(sizes, g.dtype(), g.device());
      run_pool({gradient, g, *saved, rows, columns, /*backward=*/true});
      return gradient;
    });
  }
  run_pool({x, y, places, rows, columns});
  return step.result(std::move(y));
}

/// An average comes with `counts_padding`, and the highest value without.
Tensor pool_windows(std::string_view op, int sides, const Tensor& x, Size2d kernel,
                    const MaxPool2dOptions& options, std::optional<bool> counts_padding = {}) {
  Arguments check(op);
  const ImageBatch batch(check, x, sides);
  const auto axis = [&](std::int64_t Size2d::* along, std::int64_t inputs) {
    const Window window{kernel.*along, options.stride.value_or(kernel).*along,
                        options.padding.*along, options.dilation.*along};
    check_window(op, window);
    if (window.padding > window.size / 2) {
      fail("{}: padding must be at most half of the kernel's size, {}, but is {}", op, window.size,
           window.padding);
    }
    return PoolAxis{.window = window,
                    .counts_padding = counts_padding.value_or(false),
                    .inputs = inputs,
                    .outputs = count_windows(op, window, inputs, options.ceil_mode)};
  };
  const Tensor& images = batch.images();
  return batch.like_x(pooled(op, images, axis(&Size2d::height, images.size(2)),
                             axis(&Size2d::width, images.size(3)), !counts_padding.has_value()));
}

}  // namespace

Tensor max_pool1d(const Tensor& x, std::int64_t kernel_size, const MaxPool1dOptions& options) {
  return pool_windows("max_pool1d", 1, x, {1, kernel_size},
                      {.stride = Size2d(1, options.stride.value_or(kernel_size)),
                       .padding = {0, options.padding},
                       .dilation = {1, options.dilation},
                       .ceil_mode = options.ceil_mode});
}

Tensor max_pool2d(const Tensor& x, Size2d kernel_size, const MaxPool2dOptions& options) {
  return pool_windows("max_pool2d", 2, x, kernel_size, options);
}

Tensor avg_pool1d(const Tensor& x, std::int64_t kernel_size, const AvgPool1dOptions& options) {
  return pool_windows("avg_pool1d", 1, x, {1, kernel_size},
                      {.stride = Size2d(1, options.stride.value_or(kernel_size)),
                       .padding = {0, options.padding},
                       .ceil_mode = options.ceil_mode},
                      options.count_include_pad);
}

Tensor avg_pool2d(const Tensor& x, Size2d kernel_size, const AvgPool2dOptions& options) {
  return pool_windows(
      "avg_pool2d", 2, x, kernel_size,
      {.stride = options.stride, .padding = options.padding, .ceil_mode = options.ceil_mode},
      options.count_include_pad);
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size) {
  Arguments check("adaptive_avg_pool2d");
  const ImageBatch batch(check, x, 2);
  const auto axis = [&](std::int64_t inputs, std::int64_t outputs) {
    check_side(check.op(), "output_size", outputs, 1);
    return PoolAxis{.is_adaptive = true, .inputs = inputs, .outputs = outputs};
  };
  const Tensor& images = batch.images();
  return batch.like_x(pooled(check.op(), images, axis(images.size(2), output_size.height),
                             axis(images.size(3), output_size.width), /*takes_highest=*/false));
}

}  // namespace wick
