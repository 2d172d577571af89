#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/cpu/elements.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/thread_pool.h"
#include "core/arithmetic.h"

namespace wick::cpu {
namespace {

/// Of one group, in f64, where the squares do not drown in a large mean.
struct GroupSums {
  double values = 0;
  double squares = 0;
};

/// Sums fixed slabs of positions, so that the result does not depend on the threads.
std::vector<GroupSums> sum_groups(const Tensor& image, Index groups) {
  constexpr Index kSlab = 256;
  const Index positions = image.size(0);
  const Index channels = image.size(1);
  const Index width = channels / groups;
  const Index slabs = ceil_div(positions, kSlab);
  std::vector<GroupSums> sums(slabs * groups);
  const Elements source(image);
  parallel_for(slabs, kSlab * channels, [&](Index begin, Index end) {
    const Scratch buffer(channels);
    for (Index row = begin * kSlab; row < std::min(end * kSlab, positions); ++row) {
      const float* x = read(source + row * channels, channels, buffer.data());
      for (Index group = 0; group < groups; ++group, x += width) {
        GroupSums sum = sums[row / kSlab * groups + group];
        for (Index c = 0; c < width; ++c)
          sum = {sum.values + x[c], sum.squares + double{x[c]} * x[c]};
        sums[row / kSlab * groups + group] = sum;
      }
    }
  });
  for (Index i = groups; i < std::ssize(sums); ++i) {
    sums[i % groups].values += sums[i].values;
    sums[i % groups].squares += sums[i].squares;
  }
  sums.resize(groups);
  return sums;
}

}  // namespace

bool group_norm(const GroupNormArgs& args) {
  const Index positions = args.x.size(1);
  const Index channels = args.x.size(2);
  const Index width = channels / args.groups;
  const FloatArray weight(args.weight);
  const FloatArray bias(args.bias);
  const Kernels& simd = kernels();
  std::vector<float> means(channels);
  std::vector<float> scales(channels);
  for (Index image = 0; image < args.x.size(0); ++image) {
    const Tensor x =
        as_strided(args.x, {positions, channels}, {channels, 1}, image * positions * channels);
    const std::vector<GroupSums> sums = sum_groups(x, args.groups);
    for (Index c = 0; c < channels; ++c) {
      const auto count = static_cast<double>(positions * width);
      const double mean = sums[c / width].values / count;
      const double variance = std::max(sums[c / width].squares / count - mean * mean, 0.0);
      means[c] = static_cast<float>(mean);
      scales[c] = static_cast<float>((weight.data() ? weight.data()[c] : 1) /
                                     std::sqrt(variance + args.eps));
    }
    const Elements source(x);
    const Elements target = Elements(args.out) + image * positions * channels;
    parallel_for(positions, 4 * channels, [&](Index begin, Index end) {
      const Scratch buffer(channels);
      for (Index row = begin; row < end; ++row) {
        float* y = (target + row * channels).array_or(buffer.data());
        simd.binary(BinaryOp::sub, read(source + row * channels, channels, y), means.data(),
                    channels, y);
        simd.binary(BinaryOp::mul, y, scales.data(), channels, y);
        if (bias.data()) simd.binary(BinaryOp::add, y, bias.data(), channels, y);
        if (args.activation) simd.unary(*args.activation, y, channels, y);
        write(y, channels, target + row * channels);
      }
    });
  }
  return true;
}

}  // namespace wick::cpu
