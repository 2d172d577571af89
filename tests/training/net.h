#pragma once

#include <map>
#include <string>
#include <vector>

#include "wick/nn.h"
#include "wick/ops.h"

namespace wick::test {

/// Has a tied weight, a buffer, dropout and a recurrent layer.
struct Net : nn::Module {
  nn::Embedding tokens = add("tokens", nn::Embedding(7, 4));
  nn::LSTM lstm = add("lstm", nn::LSTM(4, 4, {.bias = false}));
  nn::Dropout drop = add("drop", nn::Dropout());
  nn::Linear head = add("head", nn::Linear(tokens.weight));
  Tensor scale = parameter("scale", ones({1}));
  Tensor calls = buffer("calls", zeros({}, DType::i64));

  Tensor forward(const Tensor& ids) const {
    calls.add_(1);
    return head.forward(drop.forward(lstm.forward(tokens.forward(ids)).output)) * scale;
  }
};

inline std::map<std::string, std::vector<double>> values_of(const TensorMap& state) {
  std::map<std::string, std::vector<double>> values;
  for (const auto& [name, tensor] : state) values[name] = tensor.to_vector<double>();
  return values;
}

}  // namespace wick::test
