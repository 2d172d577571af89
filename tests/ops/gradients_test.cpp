#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/gradient_cases.h"
#include "support/devices.h"
#include "wick/autograd.h"
#include "wick/ops.h"
#include "wick/random.h"

// Finite differences check the gradients in f64 on the CPU, and those check every other kernel.
namespace wick::test {
namespace {

using Numbers = std::vector<double>;

/// Values that every float dtype holds exactly.
Tensor coarse_normal(const Shape& shape, std::uint64_t seed) {
  return round(randn(shape, seed, DType::f64) * 32) / 32;
}

Tensors inputs_of(const GradientCase& each) {
  Tensors inputs;
  for (const Shape& shape : each.shapes) inputs.push_back(coarse_normal(shape, inputs.size()));
  return inputs;
}

Tensor call(const GradientCase& each, const Tensors& inputs) {
  return (inputs[0].dtype() == DType::f64 && each.in_f64 ? each.in_f64 : each.function)(inputs);
}

/// The result, and then the gradient of each input.
std::vector<Numbers> differentiate(const GradientCase& each, Device device, DType dtype) {
  Tensors inputs = inputs_of(each);
  for (Tensor& x : inputs) x = x.to(dtype).to(device).requires_grad_();
  const Tensor y = call(each, inputs);
  y.backward(coarse_normal(y.shape(), 99).to(device));
  std::vector<Numbers> results = {y.to_vector<double>()};
  for (const Tensor& x : inputs) results.push_back(x.grad().to_vector<double>());
  return results;
}

double dot(const Numbers& a, const Numbers& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

TEST(Gradients, FollowFiniteDifferences) {
  constexpr double kStep = 1e-6;
  for (const GradientCase& each : gradient_cases()) {
    const std::vector<Numbers> results = differentiate(each, Device::cpu(), DType::f64);
    for (std::size_t i = 0; i < each.shapes.size(); ++i) {
      const Tensor direction = randn(each.shapes[i], 50 + i, DType::f64);
      const auto height_at = [&](double distance) {
        Tensors inputs = inputs_of(each);
        inputs[i] = inputs[i] + direction * distance;
        const Tensor y = call(each, inputs);
        return dot(y.to_vector<double>(), coarse_normal(y.shape(), 99).to_vector<double>());
      };
      const double slope = (height_at(kStep) - height_at(-kStep)) / (2 * kStep);
      EXPECT_NEAR(dot(results[i + 1], direction.to_vector<double>()), slope,
                  1e-6 * (1 + std::abs(slope)))
          << each.name << ", input " << i;
    }
  }
}

class GradientKernels : public DeviceTest {
 protected:
  /// `tolerance` is a share of the highest magnitude in each tensor.
  void expect_agreement(DType dtype, double tolerance) {
    for (const GradientCase& each : gradient_cases()) {
      const std::vector<Numbers> expected = differentiate(each, Device::cpu(), DType::f64);
      const std::vector<Numbers> actual = differentiate(each, device(), dtype);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        const auto [low, high] = std::ranges::minmax(expected[i]);
        const auto is_near = [bound = tolerance * std::max(high, -low)](double a, double b) {
          return std::abs(a - b) <= bound;
        };
        EXPECT_TRUE(std::ranges::equal(actual[i], expected[i], is_near))
            << each.name << ", tensor " << i;
      }
    }
  }
};

TEST_P(GradientKernels, AgreeInF32) { expect_agreement(DType::f32, 1e-5); }
TEST_P(GradientKernels, AgreeInBf16) { expect_agreement(DType::bf16, 8 * 0x1p-8); }
TEST_P(GradientKernels, AgreeInF64) {
  if (device().is_cpu()) GTEST_SKIP() << "it is the reference";
  // The rotation's angles are f32.
  expect_agreement(DType::f64, 1e-6);
}

ON_EVERY_DEVICE(GradientKernels);

}  // namespace
}  // namespace wick::test
