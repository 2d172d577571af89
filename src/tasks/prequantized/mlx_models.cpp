#include "tasks/prequantized/mlx_models.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/tensor_impl.h"
#include "tasks/prequantized/layouts.h"
#include "wick/config.h"
#include "wick/ops.h"

namespace wick::prequantized {
namespace {

/// It stacks the experts, so a star stands for the number of each.
const StoredLayout& earlier_names() {
  static const StoredLayout kNames{
      .prefixes = {{"language_model.model.", "model.language_model."},
                   {"language_model.lm_head.", "lm_head."}},
      .infixes = {{".block_sparse_moe.switch_mlp.gate_proj.", ".block_sparse_moe.experts.*.w1."},
                  {".block_sparse_moe.switch_mlp.down_proj.", ".block_sparse_moe.experts.*.w2."},
                  {".block_sparse_moe.switch_mlp.up_proj.", ".block_sparse_moe.experts.*.w3."},
                  {".switch_mlp.fc1.", ".experts.*.up_proj."},
                  {".switch_mlp.fc2.", ".experts.*.down_proj."},
                  {".switch_mlp.", ".experts.*."},
                  {".experts.switch_glu.", ".experts."}}};
  return kNames;
}

void add_experts(StoredTensors& tensors, const std::string& pattern, const Tensor& stack) {
  if (stack.dim() == 0 || stack.size(0) > limits::kExperts.max) {
    fail("tensor {} must hold up to {} experts, but is {}; convert the model again", quote(pattern),
         limits::kExperts.max, stack.shape());
  }
  const std::size_t star = pattern.find('*');
  for (std::int64_t i = 0; i < stack.size(0); ++i)
    tensors.emplace(std::string(pattern).replace(star, 1, std::to_string(i)), stack.select(0, i));
}

/// Its depthwise kernels are [channels, taps, 1].
bool has_taps_second(std::string_view path, const Shape& shape) {
  return (path.ends_with("conv1d.weight") || path.ends_with("conv.weight")) && shape.rank() == 3 &&
         shape[2] == 1;
}

/// In a model with delta nets, it adds the 1 that these leave out.
bool is_centred_norm(std::string_view path) {
  constexpr std::array kEndings = {".input_layernorm.weight", ".post_attention_layernorm.weight",
                                   "model.norm.weight", ".q_norm.weight", ".k_norm.weight"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return path.ends_with(ending); });
}

}  // namespace

StoredTensors as_before_mlx(const StoredTensors& tensors) {
  // mlx-lm too tells by the convolutions whether the norms have been shifted.
  const bool has_shifted_norms = std::ranges::any_of(tensors, [](const auto& entry) {
    return entry.first.ends_with(".linear_attn.conv1d.weight") &&
           has_taps_second(entry.first, entry.second.shape());
  });
  StoredTensors result;
  for (const auto& [path, tensor] : tensors) {
    const Shape& shape = tensor.shape();
    const std::string renamed = earlier_names().renamed(path);
    if (renamed != path && renamed.find('*') != renamed.npos) {
      add_experts(result, renamed, tensor.read());
    } else if (has_taps_second(path, shape)) {
      result.emplace(renamed, tensor.transposed());
    } else if (has_shifted_norms && is_centred_norm(path) && fits_f32(tensor.dtype())) {
      result.emplace(renamed, tensor.transformed(shape, DType::f32, [](const Tensor& x) {
        return x.to(DType::f32) - 1;
      }));
    } else {
      result.emplace(renamed, tensor);
    }
  }
  return result;
}

Scheme as_before_mlx(const Scheme& scheme) { return scheme.renamed(earlier_names()); }

StoredTensors with_latent_halves_joined(StoredTensors tensors) {
  std::vector<std::string> stems;
  for (const auto& [path, tensor] : tensors) {
    if (const auto stem = before(path, "embed_q.weight")) stems.push_back(*stem);
  }
  for (const std::string& stem : stems) {
    // [heads, rank, key size] and [heads, value size, rank].
    const auto keys = tensors.extract(stem + "embed_q.weight");
    const auto values = tensors.extract(stem + "unembed_out.weight");
    const Shape& k = keys.mapped().shape();
    const Shape v = values ? values.mapped().shape() : Shape();
    if (k.rank() != 3 || v.rank() != 3 || k[0] != v[0] || k[1] != v[2] || k.numel() == 0) {
      fail("tensor {} is missing or does not fit embed_q's {}; convert the model again",
           quote(stem + "unembed_out.weight"), k);
    }
    const Shape shape{k[0] * (k[2] + v[1]), k[1]};
    const auto join = [shape](std::span<const StoredTensor> halves) {
      return cat({halves[0].read(), halves[1].read()}, 1).reshape(shape);
    };
    tensors.emplace(stem + "kv_b_proj.weight",
                    StoredTensor::combined({keys.mapped().converted(DType::f32).transposed(),
                                            values.mapped().converted(DType::f32)},
                                           shape, DType::f32, join));
  }
  return tensors;
}

}  // namespace wick::prequantized
