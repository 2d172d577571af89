#include <algorithm>
#include <cmath>

#include "backends/cpu/elements.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/thread_pool.h"
#include "core/fail.h"

// The fused kernels that only training needs.
namespace wick::cpu {
namespace {

constexpr Index kPassesOverRow = 4;

/// Takes a row of a NormBackwardArgs, and adds to its group's [2, n] `parameters`.
class RowNormBackward {
 public:
  RowNormBackward(const NormBackwardArgs& args, const float* weight)
      : args_(args), weight_(weight), n_(args.x.size(1)), memory_(3 * n_) {}

  void operator()(Index row, float* parameters) const {
    using enum BinaryOp;
    const Kernels& simd = kernels();
    const auto count = static_cast<float>(n_);
    float* const normal = memory_.data();
    float* const weighted = normal + n_;
    float* const terms = weighted + n_;

    const float* x = read(Elements(args_.x) + row * n_, n_, normal);
    simd.shift_scale(x, n_, args_.norm.centered ? -simd.sum(x, n_) / count : 0, 1, normal);
    simd.binary(mul, normal, normal, n_, terms);
    const float scale = 1 / std::sqrt(simd.sum(terms, n_) / count + args_.norm.eps);
    simd.shift_scale(normal, n_, 0, scale, normal);

    const float* g = read(Elements(args_.grad_out) + row * n_, n_, weighted);
    simd.binary(mul, g, normal, n_, terms);
    simd.binary(add, parameters, terms, n_, parameters);
    simd.binary(add, parameters + n_, g, n_, parameters + n_);

    // The gradient loses its parts along the normalized row and, if centered, along the ones.
    simd.binary(mul, g, weight_, n_, weighted);
    simd.binary(mul, weighted, normal, n_, terms);
    const float mean = args_.norm.centered ? simd.sum(weighted, n_) / count : 0;
    simd.shift_scale(normal, n_, 0, simd.sum(terms, n_) / count, terms);
    simd.binary(sub, weighted, terms, n_, terms);
    simd.shift_scale(terms, n_, -mean, scale, terms);
    write(terms, n_, Elements(args_.grad_x) + row * n_);
  }

 private:
  const NormBackwardArgs& args_;
  const float* weight_;
  Index n_;
  Scratch memory_;
};

void cross_entropy_row(const CrossEntropyArgs& args, Index row, float* buffer) {
  const Kernels& simd = kernels();
  const Index n = args.logits.size(1);
  const Index target = data_as<Index>(args.targets)[row];
  float& highest = data_as<float>(args.statistics)[2 * row];
  float& log_total = data_as<float>(args.statistics)[2 * row + 1];
  float& loss = data_as<float>(args.losses)[row];
  const bool is_ignored = target == args.ignored;
  if (!is_ignored && (target < 0 || target >= n)) {
    fail("cross_entropy: target {} is out of range for {} classes", target, n);
  }

  const float* logits = read(Elements(args.logits) + row * n, n, buffer);
  if (!args.grad_logits.defined()) {
    highest = simd.highest(logits, n);
    log_total = std::log(simd.sum_exp(logits, n, highest, nullptr));
    loss = is_ignored ? 0 : highest - logits[target] + log_total;
    return;
  }
  const Elements out = Elements(args.grad_logits) + row * n;
  float* gradient = out.array_or(buffer);
  if (is_ignored) {
    simd.fill(0, n, gradient);
  } else {
    simd.sum_exp(logits, n, highest, gradient);
    simd.shift_scale(gradient, n, 0, loss * std::exp(-log_total), gradient);
    gradient[target] -= loss;
  }
  write(gradient, n, out);
}

}  // namespace

bool norm_backward(const NormBackwardArgs& args) {
  constexpr Index kRows = NormBackwardArgs::kGroupRows;
  const Index n = args.x.size(1);
  const FloatArray weight(args.norm.weight);
  parallel_for(
      args.grad_parameters.size(0), kPassesOverRow * kRows * n, [&](Index begin, Index end) {
        const RowNormBackward take_row(args, weight.data());
        float* parameters = data_as<float>(args.grad_parameters);
        kernels().fill(0, (end - begin) * 2 * n, parameters + begin * 2 * n);
        for (Index row = begin * kRows; row < std::min(end * kRows, args.x.size(0)); ++row) {
          take_row(row, parameters + row / kRows * 2 * n);
        }
      });
  return true;
}

bool cross_entropy(const CrossEntropyArgs& args) {
  const Index n = args.logits.size(1);
  parallel_for(args.logits.size(0), kPassesOverRow * n, [&](Index begin, Index end) {
    const Scratch buffer(n);
    for (Index row = begin; row < end; ++row) cross_entropy_row(args, row, buffer.data());
  });
  return true;
}

bool adamw(const AdamWArgs& args) {
  const Index count = args.parameter.numel();
  // Whole chunks, so that no element's arithmetic depends on where a thread's range ends.
  parallel_for(ceil_div(count, kChunk), kPassesOverRow * kChunk, [&](Index begin, Index end) {
    float buffer[kChunk];
    for (Index first = begin * kChunk; first < end * kChunk; first += kChunk) {
      const Index n = std::min(kChunk, count - first);
      float* values = data_as<float>(args.master) + first;
      kernels().adamw(args.step, read(Elements(args.gradient) + first, n, buffer), n, values,
                      data_as<float>(args.mean) + first, data_as<float>(args.mean_square) + first);
      write(values, n, Elements(args.parameter) + first);
    }
  });
  return true;
}

}  // namespace wick::cpu
