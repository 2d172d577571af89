// The targets for npy, npz and PyTorch files. They need only wick::core.

#include <memory>
#include <vector>

#include "core/tensor_impl.h"
#include "formats/npy.h"
#include "formats/pytorch.h"
#include "targets.h"

namespace wick::fuzz {
namespace {

/// An allocation of just this size, so that a read of one more byte is reported.
SharedBytes guarded(std::string_view input) {
  const auto bytes = std::make_shared<std::vector<char>>(input.begin(), input.end());
  return {bytes, {bytes->data(), bytes->size()}};
}

/// Reads both ends of the tensor's memory, for the sanitizers to judge. The file has been let go.
void check_tensor(const Tensor& x) {
  if (x.numel() == 0) return;
  const std::int64_t size = size_of(x.dtype());
  expect(reinterpret_cast<std::uintptr_t>(x.data()) % size == 0, "elements are aligned");
  std::int64_t last = 0;
  for (int d = 0; d < x.dim(); ++d) {
    expect(x.stride(d) >= 0, "no stride is negative");
    last += (x.size(d) - 1) * x.stride(d);
  }
  const auto* bytes = data_as<const volatile unsigned char>(x);
  const int both = bytes[0] | bytes[(last + 1) * size - 1];
  expect(x.dtype() != DType::boolean || both <= 1, "a bool is 0 or 1");
}

void check_tensors(const TensorMap& tensors) {
  for (const auto& [name, tensor] : tensors) check_tensor(tensor);
}

}  // namespace

void npy_file(std::string_view input) {
  const Tensor tensor = parse_npy(guarded(input));
  check_tensor(tensor);
}

void npz_file(std::string_view input) {
  const TensorMap tensors = parse_npz(guarded(input));
  check_tensors(tensors);
}

void pytorch_file(std::string_view input) {
  const TensorMap tensors = parse_pytorch(guarded(input));
  check_tensors(tensors);
}

}  // namespace wick::fuzz
