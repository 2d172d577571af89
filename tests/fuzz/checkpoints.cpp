// The target for quantized checkpoints.

#include <memory>
#include <string>
#include <vector>

#include "core/fail.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "nn/stored_tensor.h"
#include "targets.h"
#include "tasks/prequantized/gguf_scales.h"
#include "tasks/prequantized/join.h"
#include "tasks/prequantized/scheme_config.h"

namespace wick::fuzz {
namespace {

constexpr std::int64_t kMostElements = 1 << 16;

DType dtype_named(const std::string& name) {
  using enum DType;
  for (const DType dtype : {f32, f16, bf16, f64, i64, i32, u8, f8_e4m3, nvfp4}) {
    if (to_string(dtype) == name) return dtype;
  }
  fail("no dtype is called {}", quote(name));
}

/// In an allocation of just its size, so that a read of one more byte is reported. It repeats its
/// `values`, each as wide as an element, or else the bytes of `filling`.
Tensor made_up(const Config& entry, std::string_view filling) {
  const Shape shape(entry.integers("shape", {0, kMostElements}));
  const DType dtype = dtype_named(entry.text("dtype", ""));
  if (shape.numel() > kMostElements) fail("the tensor is too large");
  const std::vector<std::int64_t> values = entry.integers("values", {-1, 1LL << 62});
  const auto bytes = std::make_shared<std::vector<char>>(byte_size(shape, dtype));
  const std::size_t width = std::min<std::size_t>(size_of(dtype), sizeof(std::int64_t));
  for (std::size_t i = 0; i < bytes->size() && !filling.empty(); ++i) {
    (*bytes)[i] = values.empty()
                      ? filling[i % filling.size()]
                      : static_cast<char>(values[i / width % values.size()] >> i % width * 8);
  }
  return wrap_memory({bytes, bytes->data()}, shape, contiguous_strides(shape), dtype,
                     Device::cpu());
}

}  // namespace

/// A config that also lists its `tensors`, a zero byte, and what fills those.
void quantized_checkpoint(std::string_view input) {
  const auto [json, filling] = halves(input);
  const Config config = Config::parse(json);
  const Config entries = config.object("tensors");
  StoredTensors tensors;
  for (const std::string& name : entries.keys())
    tensors.emplace(name, made_up(entries.object(name), filling));

  const auto scheme = prequantized::read_scheme(config);
  const StoredTensors joined = scheme ? prequantized::joined(tensors, *scheme)
                                      : prequantized::with_gguf_scales_joined(tensors);
  for (const auto& [path, tensor] : joined) {
    if (!has_blocks(tensor) && tensor.dtype() != DType::f32) continue;
    expect(tensor.converted(DType::f32).read().shape() == tensor.shape(), "a matrix can be read");
  }
}

}  // namespace wick::fuzz
