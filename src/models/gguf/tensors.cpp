#include "models/gguf/tensors.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "core/fail.h"
#include "core/tensor_impl.h"
#include "models/gguf/architectures.h"
#include "models/gguf/names.h"
#include "models/gguf/rope.h"

namespace wick::gguf {
namespace {

/// Which elements of a head rotate together: i and i + half, as in transformers, or neighbours.
enum class Pairing : std::uint8_t { halves, neighbours };

/// The image encoder that Ollama's files include, and a buffer that old ones do.
bool is_spare(std::string_view name) {
  return name.starts_with("v.") || name.starts_with("mm.") ||
         name.find(".attn_rot_embd") != std::string_view::npos;
}

/// How many heads at the front of a tensor are rotated.
std::int64_t rotated_heads(const DecoderConfig& config, std::string_view name) {
  const std::string_view stem = name.substr(0, name.rfind('.'));
  if (stem.ends_with(".attn_q")) return config.heads;
  if (stem.ends_with(".attn_k")) return config.kv_heads;
  return stem.ends_with(".attn_qkv") ? config.heads + config.kv_heads : 0;
}

/// Moves whole rows, so blocks stay as they are.
Tensor reorder_heads(const Tensor& x, std::int64_t heads, std::int64_t head_dim,
                     std::int64_t turning, Pairing wanted) {
  const Tensor source = x.contiguous();
  Tensor result = Tensor::empty(x.shape(), x.dtype());
  const std::int64_t row_bytes = byte_size(x) / x.size(0);
  for (std::int64_t row = 0; row < x.size(0); ++row) {
    const std::int64_t i = row % head_dim;
    const bool turns = row < heads * head_dim && i < turning;
    const std::int64_t in_halves = turns ? row - i + i % 2 * (turning / 2) + i / 2 : row;
    const auto [from, to] =
        wanted == Pairing::halves ? std::pair(row, in_halves) : std::pair(in_halves, row);
    std::memcpy(data_as<std::byte>(result) + to * row_bytes,
                data_as<const std::byte>(source) + from * row_bytes, row_bytes);
  }
  return result;
}

/// A tensor of the wrong shape is left for the Decoder to refuse.
StoredTensor with_pairing(const DecoderConfig& config, std::string_view name,
                          const StoredTensor& tensor, Pairing wanted) {
  const std::int64_t heads =
      Architecture::of(config).interleaves_heads ? rotated_heads(config, name) : 0;
  const std::int64_t head_dim = config.head_dim;
  const std::int64_t turning = config.rope.turning.value_or(head_dim);
  const Shape& shape = tensor.shape();
  if (heads == 0 || shape.rank() == 0 || shape[0] < heads * head_dim) return tensor;
  const bool cuts_blocks = shape.rank() == 1 && is_quantized(tensor.dtype());
  const DType dtype = cuts_blocks ? DType::f32 : tensor.dtype();
  return tensor.converted(dtype).transformed_in_groups(
      head_dim, [=](const Tensor& x, std::int64_t first_row) {
        const std::int64_t count = std::min(heads - first_row / head_dim, x.size(0) / head_dim);
        return count > 0 ? reorder_heads(x, count, head_dim, turning, wanted) : x;
      });
}

/// Replaces the parts, if there are any, by one tensor that holds their rows in turn.
void join(StoredTensors& tensors, const std::string& path, const std::vector<std::string>& paths) {
  if (!tensors.contains(paths.front())) return;
  std::vector<StoredTensor> parts;
  parts.reserve(paths.size());
  for (const std::string& part : paths) {
    parts.push_back(tensors.at(part));
    tensors.erase(part);
  }
  Shape shape = parts.front().shape();
  DType dtype = parts.front().dtype();
  for (const StoredTensor& part : std::span(parts).subspan(1)) {
    shape[0] += part.shape()[0];
    if (part.dtype() != dtype) dtype = DType::f32;
  }
  const auto concatenate = [=](const Tensor& /*first*/) {
    Tensor whole = Tensor::empty(shape, dtype);
    for (std::int64_t row = 0; const StoredTensor& part : parts) {
      whole.narrow(0, row, part.shape()[0]).copy_(part.read());
      part.release();
      row += part.shape()[0];
    }
    return whole;
  };
  tensors.emplace(path, parts.front().transformed(shape, dtype, concatenate));
}

void join_projections(StoredTensors& tensors, const std::string& layer) {
  for (const std::string_view kind : {"weight", "bias"}) {
    const auto path = [&](std::string_view name) {
      return fmt::format("{}.{}_proj.{}", layer, name, kind);
    };
    join(tensors, path("self_attn.qkv"),
         {path("self_attn.q"), path("self_attn.k"), path("self_attn.v")});
    join(tensors, path("mlp.gate_up"), {path("mlp.gate"), path("mlp.up")});
  }
}

/// Gives each projection of the experts one tensor, [count, rows, columns], unless it has one.
void stack_experts(StoredTensors& tensors, const std::string& layer, std::int64_t count) {
  for (const std::string_view name : {"gate_proj.weight", "up_proj.weight", "down_proj.weight"}) {
    const std::string path = fmt::format("{}.mlp.experts.{}", layer, name);
    if (tensors.contains(path)) continue;
    std::vector<std::string> paths(count);
    for (std::int64_t i = 0; i < count; ++i)
      paths[i] = fmt::format("{}.mlp.experts.{}.{}", layer, i, name);
    join(tensors, path, paths);
    StoredTensor& rows = tensors.at(path);
    const Shape shape{count, rows.shape()[0] / count, rows.shape()[1]};
    rows = rows.transformed(shape, rows.dtype(), [=](const Tensor& x) { return x.view(shape); });
  }
}

}  // namespace

StoredTensors import_tensors(const DecoderConfig& config, const TensorMap& tensors) {
  StoredTensors result;
  for (const auto& [name, tensor] : tensors) {
    if (is_rope_tensor(name) || is_spare(name)) continue;
    result.emplace(standard_path(config, name).value_or(name),
                   with_pairing(config, name, tensor, Pairing::halves));
  }
  return result;
}

StoredTensors export_tensors(const DecoderConfig& config, StoredTensors tensors) {
  for (std::size_t i = 0; i < config.windows.size(); ++i) {
    const std::string layer = fmt::format("model.layers.{}", i);
    if (Architecture::of(config).joins_projections) join_projections(tensors, layer);
    if (config.experts) stack_experts(tensors, layer, config.experts->count);
  }
  StoredTensors result;
  for (const auto& [path, tensor] : tensors) {
    const std::optional<std::string> name = tensor_name(config, path);
    if (!name) fail("GGUF has no name for tensor {}", quote(path));
    // llama.cpp takes norms and biases only in f32.
    const StoredTensor usable = tensor.shape().rank() == 1 ? tensor.converted(DType::f32) : tensor;
    result.emplace(*name, with_pairing(config, *name, usable, Pairing::neighbours));
  }
  return result;
}

}  // namespace wick::gguf
