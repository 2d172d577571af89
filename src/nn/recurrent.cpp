#include "nn/recurrent.h"

#include "core/fail.h"
#include "nn/initial_values.h"
#include "ops/arguments.h"
#include "wick/random.h"

namespace wick::nn {
namespace {

std::string_view name_of(Cell cell) { return cell == Cell::lstm ? "LSTM" : "GRU"; }
int gates_of(Cell cell) { return cell == Cell::lstm ? 4 : 3; }
int directions_of(const RecurrentOptions& options) { return options.bidirectional ? 2 : 1; }

// A cell takes the projections of the input and of h, and the state, to the next state.

Tensors lstm_cell(const Tensor& from_input, const Tensor& from_hidden, const Tensors& state) {
  const Tensors gates = chunk(from_input + from_hidden, 4, -1);
  const Tensor c = sigmoid(gates[1]) * state[1] + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(c), c};
}

Tensors gru_cell(const Tensor& from_input, const Tensor& from_hidden, const Tensors& state) {
  const Tensors input = chunk(from_input, 3, -1);
  const Tensors hidden = chunk(from_hidden, 3, -1);
  const Tensor candidate = tanh(input[2] + sigmoid(input[0] + hidden[0]) * hidden[2]);
  return {candidate + sigmoid(input[1] + hidden[1]) * (state[0] - candidate)};
}

/// One layer in one direction, over [steps, batch, features]. It advances `state`.
Tensor sweep(Cell cell, const Tensor& x, Tensors& state, std::span<const Tensor> weights,
             bool reversed) {
  const bool has_bias = weights.size() == 4;
  const auto advance = cell == Cell::lstm ? lstm_cell : gru_cell;
  // Only h has to wait for the step before.
  const Tensors inputs = unbind(linear(x, weights[0], has_bias ? weights[2] : Tensor()));
  Tensors outputs(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::size_t t = reversed ? inputs.size() - 1 - i : i;
    state =
        advance(inputs[t], linear(state[0], weights[1], has_bias ? weights[3] : Tensor()), state);
    outputs[t] = state[0];
  }
  return stack(outputs);
}

/// Takes [steps, batch, features], and states of [layers × directions, batch, hidden].
Tensors run_layers(Cell cell, Tensor x, const Tensors& initial, std::span<const Tensor> parameters,
                   const RecurrentOptions& options, bool training) {
  const std::size_t each = options.bias ? 4 : 2;
  std::vector<Tensors> last(initial.size());
  for (std::int64_t layer = 0, index = 0; layer < options.num_layers; ++layer) {
    if (layer > 0) x = dropout(x, options.dropout, training);
    Tensors outputs;
    for (int direction = 0; direction < directions_of(options); ++direction, ++index) {
      Tensors state;
      for (const Tensor& part : initial) state.push_back(part.select(0, index));
      outputs.push_back(
          sweep(cell, x, state, parameters.subspan(index * each, each), direction > 0));
      for (std::size_t i = 0; i < state.size(); ++i) last[i].push_back(state[i]);
    }
    x = options.bidirectional ? cat(outputs, -1) : outputs[0];
  }
  Tensors results{x};
  for (const Tensors& part : last) results.push_back(stack(part));
  return results;
}

}  // namespace

NamedShapes recurrent_shapes(Cell cell, std::int64_t input_size, std::int64_t hidden_size,
                             const RecurrentOptions& options) {
  const std::string_view op = name_of(cell);
  check_size(op, "input_size", input_size, 1);
  check_size(op, "hidden_size", hidden_size, 1);
  check_size(op, "num_layers", options.num_layers, 1);
  check_probability(op, "dropout", options.dropout);
  const std::int64_t rows = Shape{gates_of(cell), hidden_size}.numel();
  NamedShapes parameters;
  for (std::int64_t layer = 0; layer < options.num_layers; ++layer) {
    for (int direction = 0; direction < directions_of(options); ++direction) {
      const auto add = [&](std::string_view name, const Shape& shape) {
        parameters.emplace_back(
            fmt::format("{}_l{}{}", name, layer, direction > 0 ? "_reverse" : ""), shape);
      };
      add("weight_ih", {rows, layer == 0 ? input_size : directions_of(options) * hidden_size});
      add("weight_hh", {rows, hidden_size});
      if (!options.bias) continue;
      add("bias_ih", {rows});
      add("bias_hh", {rows});
    }
  }
  return parameters;
}

Tensors run_recurrent(Cell cell, const Tensor& x, const Tensors& initial,
                      std::span<const Tensor> parameters, const RecurrentOptions& options,
                      bool training) {
  Arguments check(name_of(cell));
  const std::int64_t sweeps = options.num_layers * directions_of(options);
  if (sweeps < 1 || std::ssize(parameters) != sweeps * (options.bias ? 4 : 2) ||
      initial.size() != (cell == Cell::lstm ? 2U : 1U)) {
    fail("{}: the parameters and the state do not match the options", check.op());
  }
  const std::int64_t features = parameters[0].size(-1);
  const Argument input = check("x", x).real();
  const bool is_batched = x.dim() != 2;
  const bool is_transposed = is_batched && options.batch_first;
  if (is_batched) {
    input.shape({kAnySize, kAnySize, features},
                is_transposed ? "[batch, steps, input_size]" : "[steps, batch, input_size]");
  } else {
    input.shape({kAnySize, features}, "[steps, input_size]");
  }
  const Tensor steps = is_transposed ? x.transpose(0, 1) : is_batched ? x : x.unsqueeze(1);
  if (steps.size(0) == 0) input.reject("have steps", fmt::format("is {}", x.shape()));

  const Shape shape = {sweeps, steps.size(1), parameters[1].size(-1)};
  Tensors state;
  for (const Tensor& given : initial) {
    if (!given.defined()) {
      state.push_back(zeros(shape, x.dtype(), x.device()));
    } else if (const Argument part = check("the state", given).dtype(x.dtype()); is_batched) {
      part.shape(shape, "[layers × directions, batch, hidden_size]");
      state.push_back(given);
    } else {
      part.shape({shape[0], shape[2]}, "[layers × directions, hidden_size]");
      state.push_back(given.unsqueeze(1));
    }
  }
  Tensors results = run_layers(cell, steps, state, parameters, options, training);
  if (is_transposed) results[0] = results[0].transpose(0, 1);
  if (!is_batched) {
    for (Tensor& result : results) result = result.squeeze(1);
  }
  return results;
}

LSTM::LSTM(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options)
    : options_(options) {
  for (const auto& [name, shape] : recurrent_shapes(Cell::lstm, input_size, hidden_size, options)) {
    weights_.push_back(parameter(name, initial_values(shape, hidden_size)));
  }
}

LSTM::Result LSTM::forward(const Tensor& x, const Tensor& h, const Tensor& c) const {
  const Tensors results = run_recurrent(Cell::lstm, x, {h, c}, weights_, options_, is_training());
  return {results[0], results[1], results[2]};
}

GRU::GRU(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options)
    : options_(options) {
  for (const auto& [name, shape] : recurrent_shapes(Cell::gru, input_size, hidden_size, options)) {
    weights_.push_back(parameter(name, initial_values(shape, hidden_size)));
  }
}

GRU::Result GRU::forward(const Tensor& x, const Tensor& h) const {
  const Tensors results = run_recurrent(Cell::gru, x, {h}, weights_, options_, is_training());
  return {results[0], results[1]};
}

}  // namespace wick::nn
