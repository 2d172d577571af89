#include "tasks/prequantized/join.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "tasks/prequantized/layouts.h"
#include "tasks/prequantized/mlx_models.h"

namespace wick::prequantized {
namespace {

/// wick finds the scales of whatever else it rounds as it runs.
bool serves_activations(std::string_view path) {
  constexpr std::array kEndings = {"input_scale",        "input_global_scale", "input_zero_point",
                                   "input_scale_ub",     "activation_scale",   ".output_scale",
                                   ".output_zero_point", ".kv_scale",          ".q_scale",
                                   ".k_scale",           ".v_scale",           ".prob_scale",
                                   ".q_zero_point",      ".k_zero_point",      ".v_zero_point"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return path.ends_with(ending); });
}

auto reader_for(Scheme::Method method) {
  switch (method) {
    case Scheme::Method::awq:
    case Scheme::Method::gptq: return take_qweight;
    case Scheme::Method::mlx: return take_mlx_weight;
    case Scheme::Method::gpt_oss: return take_gpt_oss_experts;
    default: return take_scaled_weight;
  }
}

StoredTensors with_matrices_joined(StoredTensors tensors, const Scheme& scheme) {
  std::vector<std::string> paths;
  for (const auto& [path, tensor] : tensors) paths.push_back(path);
  StoredTensors matrices;
  for (const std::string& path : paths) {
    if (!tensors.contains(path)) continue;
    if (const auto taken = reader_for(scheme.method)(tensors, path, scheme))
      matrices.emplace(taken->path, taken->matrix.joined());
  }
  tensors.merge(matrices);
  if (!matrices.empty()) {
    fail("tensor {} is stored both quantized and in floats; remove the one that is not meant",
         quote(matrices.begin()->first));
  }
  return tensors;
}

}  // namespace

StoredTensors joined(StoredTensors tensors, const Scheme& scheme) {
  std::erase_if(tensors, [](const auto& entry) { return serves_activations(entry.first); });
  if (scheme.method != Scheme::Method::mlx) return with_matrices_joined(std::move(tensors), scheme);
  return with_latent_halves_joined(
      with_matrices_joined(as_before_mlx(tensors), as_before_mlx(scheme)));
}

}  // namespace wick::prequantized
