#include "ops/images.h"

#include "core/fail.h"

namespace wick {

void check_side(std::string_view op, std::string_view name, std::int64_t value,
                std::int64_t least) {
  if (value < least || value > kMaxSide) {
    fail("{}: {} must be from {} to {}, but is {}", op, name, least, kMaxSide, value);
  }
}

void check_window(std::string_view op, const Window& window) {
  check_side(op, "the kernel's size", window.size, 1);
  check_side(op, "stride", window.stride, 1);
  check_side(op, "padding", window.padding, 0);
  check_side(op, "dilation", window.dilation, 1);
}

std::int64_t count_windows(std::string_view op, const Window& window, std::int64_t side,
                           bool ceil_mode) {
  const std::int64_t overhang = ceil_mode ? window.stride - 1 : 0;
  const std::int64_t room = side + 2 * window.padding + overhang - window.span();
  if (room < 0) {
    fail("{}: the kernel spans {} elements, but that side of x has {}, padding included", op,
         window.span(), side + 2 * window.padding);
  }
  const std::int64_t last = room / window.stride;
  return ceil_mode && window.start(last) >= side ? last : last + 1;
}

ImageBatch::ImageBatch(Arguments& check, const Tensor& x, int sides) : is_signal_(sides == 1) {
  const Argument argument = check("x", x).real();
  is_single_ = x.dim() == sides + 1;
  if (!is_single_ && x.dim() != sides + 2) {
    argument.reject(fmt::format("be [batch, channels, {}], or that without the batch",
                                is_signal_ ? "length" : "height, width"),
                    fmt::format("is {}", x.shape()));
  }
  images_ = is_single_ ? x.unsqueeze(0) : x;
  if (is_signal_) images_ = images_.unsqueeze(2);
  for (const int d : {2, 3}) check_side(check.op(), "each side of x", images_.size(d), 1);
}

Tensor ImageBatch::like_x(const Tensor& result) const {
  const Tensor batch = is_signal_ ? result.squeeze(2) : result;
  return is_single_ ? batch.squeeze(0) : batch;
}

}  // namespace wick
