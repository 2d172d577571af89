#pragma once

#include <array>
#include <filesystem>
#include <string_view>

#include "wick/safetensors.h"

// The files that transformers keeps weights in: safetensors or PyTorch's, whole or as an index.
namespace wick {

/// What a model's own are called, in the order of preference.
inline constexpr std::array<std::string_view, 4> kWeightFileNames = {
    "model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
    "pytorch_model.bin.index.json"};

/// Both go by the name. The tensors lie in the mapped files, which a FileWatch has to check.
bool is_weight_file(const std::filesystem::path& path);
TensorMap load_weight_file(const std::filesystem::path& path);

}  // namespace wick
