// Sizes on both sides of every tile, panel and block. The operands are small integers, so that sums
// are exact in any order.
#include <random>

#include "backends/cpu/strips.h"
#include "ops/fused.h"
#include "support/files.h"
#include "wick/ops.h"

namespace wick {
namespace {

struct Sizes {
  std::int64_t m, n, k;
};

std::vector<Sizes> edge_sizes() {
  std::vector<Sizes> sizes = {{1057, 3, 5}, {2, 1057, 3}, {130, 131, 17}, {50, 35, 1025}};
  for (std::int64_t m = 1; m <= 65; ++m) sizes.push_back({m, 15, 19});
  for (const std::int64_t m : {1, 7, 25}) {
    for (const std::int64_t n : {1, 2, 3, 4, 5, 8, 16, 31, 33, 48, 49, 64, 65, 129, 257}) {
      sizes.push_back({m, n, 33});
    }
    for (const std::int64_t k : {1, 2, 7, 8, 15, 16, 32, 63, 255, 257, 511, 512, 513}) {
      sizes.push_back({m, 5, k});
    }
  }
  return sizes;
}

/// Starts one element into its memory, so that it is aligned to no more than that.
Tensor small_integers(std::int64_t rows, std::int64_t columns, DType dtype = DType::f32) {
  static std::minstd_rand random(1);
  std::vector<std::int32_t> values(rows * columns + 1);
  for (std::int32_t& value : values) value = static_cast<std::int32_t>(random() % 9) - 4;
  const Tensor padded = Tensor::from(values, {std::ssize(values)}).to(dtype);
  return padded.narrow(0, 1, rows * columns).view({rows, columns});
}

/// x · wᵀ.
std::vector<float> exact_product(const Tensor& x, const Tensor& w) {
  const std::int64_t depth = x.size(1);
  const auto xs = x.to_vector<std::int32_t>();
  const auto ws = w.to_vector<std::int32_t>();
  std::vector<float> product;
  for (const std::int32_t* a = xs.data(); a != xs.data() + xs.size(); a += depth) {
    for (const std::int32_t* b = ws.data(); b != ws.data() + ws.size(); b += depth) {
      std::int32_t sum = 0;
      for (std::int64_t k = 0; k < depth; ++k) sum += a[k] * b[k];
      product.push_back(static_cast<float>(sum));
    }
  }
  return product;
}

TEST(Products, LinearAtEdgeSizes) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const auto [m, n, k] : edge_sizes()) {
      const Tensor x = small_integers(m, k);
      const Tensor w = small_integers(n, k, dtype);
      const std::vector<float> expected = exact_product(x, w);
      for (const Tensor& weight : {w, cpu::pack_strips(w)}) {
        ASSERT_EQ(linear(x, weight).to_vector<float>(), expected) << m << " " << n << " " << k;
      }
    }
  }
}

TEST(Products, StackedAndGatedPartsAtEdgeSizes) {
  for (const auto [m, n, k] : edge_sizes()) {
    const Tensor x = small_integers(m, k);
    const auto part = [depth = k](std::int64_t rows) {
      return small_integers(rows, depth, DType::bf16);
    };
    const std::vector parts = {part(n), part(n), part(3)};
    const Tensor y = Tensor::from(exact_product(x, cat(parts)), {m, 2 * n + 3});
    const Tensor bias = small_integers(2, n);
    const Tensor residual = small_integers(m, n);
    const Tensor gate = relu(y.narrow(1, 0, n) + bias.select(0, 0));
    const Tensor expected = gate * (y.narrow(1, n, n) + bias.select(0, 1)) + residual;

    std::vector<Tensor> strips = parts;
    for (Tensor& each : strips) each = cpu::pack_strips(each);
    for (const std::vector<Tensor>& weights : {parts, strips}) {
      ASSERT_EQ(fast::linear(x, weights, {}).to_vector<float>(), y.to_vector<float>());
      const Tensor gated = fast::linear(x, std::span(weights).first(2),
                                        {.bias = bias.view({-1}),
                                         .activation = Activation::relu,
                                         .gated = true,
                                         .residual = residual});
      ASSERT_EQ(gated.to_vector<float>(), expected.to_vector<float>()) << m << " " << n << " " << k;
    }
  }
}

TEST(Products, MatmulAtEdgeSizesInEveryLayout) {
  const auto layouts = [](const Tensor& x) {
    const Tensor spaced = Tensor::empty({x.size(0), x.size(1), 2}).select(2, 0);
    spaced.copy_(x);
    return std::vector{x, x.transpose(0, 1).contiguous().transpose(0, 1), spaced};
  };
  std::vector<Sizes> sizes = edge_sizes();
  sizes.insert(sizes.end(), {{257, 50, 33}, {256, 530, 3}});  // These share their panels.
  for (const auto [m, n, k] : sizes) {
    const Tensor a = small_integers(m, k);
    const Tensor b = small_integers(k, n);
    const std::vector<float> expected = exact_product(a, b.transpose(0, 1));
    for (const Tensor& left : layouts(a)) {
      for (const Tensor& right : layouts(b)) {
        ASSERT_EQ(matmul(left, right).to_vector<float>(), expected) << m << " " << n << " " << k;
      }
    }
  }
}

}  // namespace
}  // namespace wick
