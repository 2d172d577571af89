// Saves the first state of each layer of C++, and what it gives: run_layers FILE
// tests/reference/test_nn.py holds that against PyTorch.
#include <iostream>

#include "wick/nn.h"
#include "wick/ops.h"
#include "wick/random.h"
#include "wick/safetensors.h"

namespace wick {
namespace {

TensorMap run_layers() {
  manual_seed(0);
  TensorMap file;
  const auto run = [&](const std::string& name, const auto& layer, const Tensor& x) {
    const auto save_state = [&](const std::string& prefix) {
      for (const auto& [key, value] : layer.state_dict()) file[prefix + key] = value.clone();
    };
    save_state(name + "/start/");
    file[name + "/input"] = x;
    for (const bool training : {true, false}) {
      layer.train(training);
      const auto result = layer.forward(x);
      Tensor& saved = file[name + (training ? "/training" : "/eval")];
      if constexpr (requires { result.output; }) {
        saved = result.output.detach();
      } else {
        saved = result.detach();
      }
    }
    save_state(name + "/end/");
  };
  const Tensor signal = randn({3, 6, 7});
  const Tensor image = randn({2, 6, 5, 4});
  run("Linear", nn::Linear(7, 3000), signal);
  run("Embedding", nn::Embedding(100, 100), arange(5));
  run("Dropout", nn::Dropout(1), signal);
  run("Conv1d", nn::Conv1d(6, 3000, 3, {.stride = 2, .groups = 2}), signal);
  run("Conv2d", nn::Conv2d(6, 300, {3, 2}, {.padding = {1, 0}}, /*has_bias=*/false), image);
  run("ConvTranspose1d", nn::ConvTranspose1d(6, 3000, 3, {.dilation = 2, .groups = 3}), signal);
  run("ConvTranspose2d", nn::ConvTranspose2d(6, 3000, 2, {.stride = 2, .output_padding = 1}),
      image);
  run("LayerNorm", nn::LayerNorm(7, {.eps = 0.1, .bias = false}), signal);
  run("RMSNorm", nn::RMSNorm(7), signal * 1e-3);
  run("GroupNorm", nn::GroupNorm(2, 6), image);
  run("BatchNorm", nn::BatchNorm(6, {.eps = 0.1}, 0.3), image);
  run("LSTM", nn::LSTM(7, 500, {.batch_first = true}), signal);
  run("GRU", nn::GRU(7, 200, {.num_layers = 2, .bias = false, .bidirectional = true}), signal);
  return file;
}

}  // namespace
}  // namespace wick

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: run_layers FILE");
  wick::save_safetensors(argv[1], wick::run_layers());
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
