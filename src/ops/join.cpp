#include <algorithm>

#include "core/arithmetic.h"
#include "core/backend.h"
#include "core/fail.h"
#include "core/layout.h"
#include "core/tape.h"
#include "ops/arguments.h"
#include "ops/promotion.h"

// Joining and splitting, each of which is the other's gradient.
namespace wick {
namespace {

/// As in PyTorch, `cat` passes over a tensor of shape [0], whatever the shape of the others.
bool is_placeholder(const Tensor& x) { return x.shape() == Shape{0}; }

int split_dim(std::string_view op, const Tensor& x, int dim) {
  Argument(op, "x", x, Accepts::all).min_rank(1);
  return wrap_dim(op, dim, x.dim());
}

}  // namespace

Tensor cat(const Tensors& tensors, int dim) {
  if (tensors.empty()) fail("cat: tensors must hold a tensor, but is empty");
  Arguments check("cat");
  DType dtype = DType::boolean;
  for (const Tensor& part : tensors) {
    check("each tensor", part).min_rank(1);
    dtype = promote(dtype, part.dtype());
  }
  const auto first = std::ranges::find_if_not(tensors, is_placeholder);
  Shape pattern = (first == tensors.end() ? tensors.front() : *first).shape();
  const int d = wrap_dim("cat", dim, pattern.rank());
  pattern[d] = kAnySize;
  Shape shape = pattern;
  shape[d] = 0;
  for (const Tensor& part : tensors) {
    if (is_placeholder(part)) continue;
    check("each tensor", part).shape(pattern, "the first one's shape");
    shape[d] = Shape{shape[d] + part.size(d)}.numel();  // Throws long before it could overflow.
  }

  Recording step("cat", tensors);
  const Tensor out = Tensor::empty(shape, dtype, tensors.front().device());
  std::int64_t start = 0;
  for (const Tensor& part : tensors) {
    const std::int64_t length = is_placeholder(part) ? 0 : part.size(d);
    if (part.numel() > 0) Backend::of(out).copy({part, out.narrow(d, start, length)});
    step.on(part, [d, start, length, own = part.shape()](const Tensor& g) {
      return g.narrow(d, start, length).reshape(own);
    });
    start += length;
  }
  return step.result(out);
}

Tensor stack(const Tensors& tensors, int dim) {
  if (tensors.empty()) fail("stack: tensors must hold a tensor, but is empty");
  Arguments check("stack");
  Tensors slices;
  for (const Tensor& part : tensors) {
    check("each tensor", part).shape(tensors.front().shape(), "the first one's shape");
    slices.push_back(part.unsqueeze(wrap_dim("stack", dim, part.dim() + 1)));
  }
  return cat(slices, dim);
}

Tensors split_with_sizes(const Tensor& x, const std::vector<std::int64_t>& sizes, int dim) {
  const int d = split_dim("split", x, dim);
  Recording step("split", x);
  Tensors pieces;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > x.size(d) - start) break;
    pieces.push_back(step.view_result(x, x.narrow(d, start, size)));
    start += size;
  }
  if (pieces.size() < sizes.size() || start != x.size(d)) {
    fail("split: sizes must be 0 or more, and add up to the {} of dimension {} of {}", x.size(d), d,
         x.shape());
  }
  if (step) {
    step.add([input = Input(x), d, count = static_cast<int>(sizes.size())](Flow& flow) {
      Tensors gradients;
      for (int i = 0; i < count; ++i) gradients.push_back(flow.gradient(i));
      flow.add(input, cat(gradients, d));
    });
  }
  return pieces;
}

Tensors split(const Tensor& x, std::int64_t size, int dim) {
  const std::int64_t total = x.size(split_dim("split", x, dim));
  if (size < (total > 0 ? 1 : 0)) fail("split: size must be positive, but is {}", size);
  if (size >= total) return split_with_sizes(x, {total}, dim);
  std::vector<std::int64_t> sizes(total / size, size);
  if (total % size > 0) sizes.push_back(total % size);
  return split_with_sizes(x, sizes, dim);
}

Tensors chunk(const Tensor& x, std::int64_t chunks, int dim) {
  const std::int64_t total = x.size(split_dim("chunk", x, dim));
  if (chunks < 1) fail("chunk: chunks must be positive, but is {}", chunks);
  if (total == 0) return split_with_sizes(x, std::vector<std::int64_t>(chunks), dim);
  return split(x, ceil_div(total, std::min(chunks, total)), dim);
}

Tensors unbind(const Tensor& x, int dim) {
  const int d = split_dim("unbind", x, dim);
  Tensors pieces = split_with_sizes(x, std::vector<std::int64_t>(x.size(d), 1), d);
  for (Tensor& piece : pieces) piece = piece.squeeze(d);
  return pieces;
}

}  // namespace wick
