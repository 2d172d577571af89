// An op of one's own, with its gradient: the snake activation, x + sin(x)². On a GPU, each
// direction is one kernel.
//
//   custom_op_example [DEVICE]
#include <wick/wick.h>

#include <iostream>

using namespace wick;

namespace {

constexpr const char* kForward = R"(
template <typename T>
void run(const T* x, T* y, long long n) {
  const long long i = 256LL * blockIdx.x + threadIdx.x;
  if (i >= n) return;
  const auto wave = sin(widen(x[i]));
  y[i] = convert<T>(widen(x[i]) + wave * wave);
})";

constexpr const char* kBackward = R"(
template <typename T>
void run(const T* x, const T* grad_y, T* grad_x, long long n) {
  const long long i = 256LL * blockIdx.x + threadIdx.x;
  if (i < n) grad_x[i] = convert<T>(widen(grad_y[i]) * (1 + sin(2 * widen(x[i]))));
})";

/// Runs a kernel with a thread for each element.
Tensor map(const CudaKernel& kernel, Tensors inputs) {
  for (Tensor& input : inputs) input = input.contiguous();
  const Tensor& x = inputs[0];
  Tensor out = Tensor::empty(x.shape(), x.dtype(), x.device());
  kernel({.blocks = {(x.numel() + 255) / 256, 1, 1}, .threads = 256}, inputs, {out}, {x.numel()});
  return out;
}

Tensor snake(const Tensor& input) {
  static const CustomOp op{
      .name = "snake",
      .forward = [](const Tensors& inputs, Tensors& saved) -> Tensors {
        const Tensor& x = inputs[0];
        saved = {x};
        if (x.device().is_cpu()) return {x + pow(sin(x), 2)};
        return {map({"snake", kForward}, {x})};
      },
      .backward = [](const Tensors& gradients, const Tensors& saved) -> Tensors {
        const Tensor& x = saved[0];
        if (x.device().is_cpu()) return {gradients[0] * (1 + sin(2 * x))};
        return {map({"snake_backward", kBackward}, {x, gradients[0]})};
      }};
  return op({input})[0];
}

}  // namespace

int main(int argc, char** argv) try {
  const Device device = Device::open(argc > 1 ? argv[1] : "auto");
  const Tensor x = linspace(-1, 1, 3, DType::f32, device).requires_grad_();
  const Tensor y = snake(x);
  sum(y).backward();
  std::cout << y.detach().to(Device::cpu()) << '\n' << x.grad().to(Device::cpu()) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
