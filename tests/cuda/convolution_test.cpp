#include "wick/convolution.h"

#include "backends/cuda/cuda.h"
#include "cuda/require_nvrtc.h"
#include "support/files.h"

namespace wick::cuda {
namespace {

using ::testing::Contains;

class DryConvolution : public ::testing::Test {
 protected:
  void SetUp() override { REQUIRE_NVRTC(); }

  /// How many of the three passes went to cuDNN.
  static std::int64_t train(Backend& gpu, DType dtype) {
    const std::int64_t before = cudnn_calls(gpu);
    const Tensor x = Tensor::empty({2, 4, 9, 9}, dtype, gpu.device()).requires_grad_();
    const Tensor weight = Tensor::empty({6, 2, 3, 3}, dtype, gpu.device()).requires_grad_();
    const Tensor y = max_pool2d(conv2d(x, weight, {}, {.stride = 2, .groups = 2}), 2);
    y.backward(Tensor::empty(y.shape(), dtype, gpu.device()));
    return cudnn_calls(gpu) - before;
  }

  const test::ScopedEnv allowed{"WICK_CUDA_NO_CUDNN", std::nullopt};
};

TEST_F(DryConvolution, GoesToCudnnUnlessThatIsTurnedOff) {
  Backend& gpu = open_dry_run("sm_90a");
  EXPECT_EQ(train(gpu, DType::bf16), 3);
  EXPECT_EQ(train(gpu, DType::f32), 2);
  const test::ScopedEnv off("WICK_CUDA_NO_CUDNN", "1");
  EXPECT_EQ(train(gpu, DType::f32), 0);
  EXPECT_THAT(kernel_names(gpu), Contains("StoreSums<f32>"));
}

TEST_F(DryConvolution, TuringsCudnnKnowsNoBf16) {
  Backend& gpu = open_dry_run("sm_75");
  EXPECT_EQ(train(gpu, DType::f16), 3);
  EXPECT_EQ(train(gpu, DType::bf16), 0);
}

TEST_F(DryConvolution, KeepsCudnnOffACallersStream) {
  Backend& gpu = open_dry_run("sm_90a");
  gpu.on_stream(nullptr, [&] { EXPECT_EQ(train(gpu, DType::f32), 0); });
}

TEST_F(DryConvolution, RunsInF64WithoutLibraries) {
  EXPECT_EQ(train(open_dry_run("sm_90a"), DType::f64), 0);
}

TEST_F(DryConvolution, UnfoldsALargeImageInParts) {
  const test::ScopedEnv off("WICK_CUDA_NO_CUDNN", "1");
  Backend& gpu = open_dry_run("sm_90a");
  // Unfolded at once, it would take more than the device's terabyte.
  const Tensor x = Tensor::empty({1, 64, 8192, 8192}, DType::f32, gpu.device());
  const Tensor weight = Tensor::empty({1, 64, 9, 9}, DType::f32, gpu.device());
  EXPECT_EQ(conv2d(x, weight).shape(), Shape({1, 1, 8184, 8184}));
}

}  // namespace
}  // namespace wick::cuda
