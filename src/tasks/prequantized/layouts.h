#pragma once

#include <optional>
#include <string>

#include "tasks/prequantized/coded_matrix.h"
#include "tasks/prequantized/scheme.h"

// How each tool lays a matrix out in tensors. If the tensor at `path` holds codes, a reader takes
// it and its companions out of `tensors`.
namespace wick::prequantized {

struct NamedMatrix {
  /// That of the same matrix in a checkpoint of floats.
  std::string path;
  CodedMatrix matrix;
};

/// `weight` or `weight_packed`, with `weight_scale` and the like: compressed-tensors, ModelOpt and
/// transformers' FP8.
std::optional<NamedMatrix> take_scaled_weight(StoredTensors& tensors, const std::string& path,
                                              const Scheme& scheme);
/// `qweight`, `qzeros` and `scales`: AWQ and GPTQ.
std::optional<NamedMatrix> take_qweight(StoredTensors& tensors, const std::string& path,
                                        const Scheme& scheme);
/// `weight`, `scales` and `biases`.
std::optional<NamedMatrix> take_mlx_weight(StoredTensors& tensors, const std::string& path,
                                           const Scheme& scheme);
/// `_blocks` and `_scales`.
std::optional<NamedMatrix> take_gpt_oss_experts(StoredTensors& tensors, const std::string& path,
                                                const Scheme& scheme);

/// `path` without that ending, if it has it.
inline std::optional<std::string> before(const std::string& path, std::string_view ending) {
  if (!path.ends_with(ending)) return std::nullopt;
  return path.substr(0, path.size() - ending.size());
}

}  // namespace wick::prequantized
