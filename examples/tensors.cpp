// A tiny classifier, on the GPU if there is one.
#include <wick/wick.h>

#include <cstdio>

int main() try {
  const wick::Device device = wick::Device::open("auto");
  const auto inputs = wick::Tensor::from<float>({1, 2, 3, 6}, {2, 2}, device);
  const auto weights = wick::Tensor::from<float>({1, 0, 1, 1}, {2, 2}, device);

  // The transpose is a view, and the first column is broadcast over both classes.
  const wick::Tensor scores = matmul(inputs, weights.transpose(0, 1)) - inputs.narrow(1, 0, 1);
  for (const float p : softmax(scores / 2, -1).to_vector<float>()) std::printf("%.3f ", p);
  std::printf("\n");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
