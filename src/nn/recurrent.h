#pragma once

#include <cstdint>
#include <span>

#include "wick/nn.h"

// The recurrent layers as functions, for both languages' modules.
namespace wick::nn {

enum class Cell : std::uint8_t { lstm, gru };

using NamedShapes = std::vector<std::pair<std::string, Shape>>;

/// Of the parameters, with PyTorch's names and in its order.
NamedShapes recurrent_shapes(Cell cell, std::int64_t input_size, std::int64_t hidden_size,
                             const RecurrentOptions& options);

/// Gives the output, and then the last state. A state is h, and for an LSTM c too. A part of the
/// `initial` one that is undefined stands for zeros.
Tensors run_recurrent(Cell cell, const Tensor& x, const Tensors& initial,
                      std::span<const Tensor> parameters, const RecurrentOptions& options,
                      bool training);

}  // namespace wick::nn
