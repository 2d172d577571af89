#include "wick/autograd.h"

#include "core/change.h"
#include "core/fail.h"
#include "ops/arguments.h"

// The ops that run a user's functions.
namespace wick {
namespace {

std::vector<Saved> save_all(const Tensors& tensors) { return {tensors.begin(), tensors.end()}; }

Tensors read_all(const std::vector<Saved>& saved) {
  Tensors tensors;
  for (const Saved& each : saved) tensors.push_back(*each);
  return tensors;
}

struct CustomRule {
  void operator()(Flow& flow) const {
    if (!op.backward)
      fail("{}: it has no backward function, but an input requires a gradient", name);
    Tensors gradients;
    for (int i = 0; i < results; ++i) gradients.push_back(flow.gradient(i));
    Tensors parts = op.backward(gradients, read_all(saved));
    if (parts.size() != inputs.size()) {
      fail("{}: backward must give a gradient for each of the {} inputs, but gave {}", name,
           inputs.size(), parts.size());
    }
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (!inputs[i] || !parts[i].defined()) continue;
      const Origin& origin = inputs[i].origin();
      Argument(name, fmt::format("gradient {}", i), parts[i])
          .real()
          .shape(origin.node->results[origin.result].shape, "its input's shape");
      flow.add(inputs[i], std::move(parts[i]));
    }
  }

  CustomOp op;
  std::string name;
  std::vector<Input> inputs;
  std::vector<Saved> saved;
  int results;
};

}  // namespace

Tensors CustomOp::operator()(const Tensors& inputs) const {
  const std::string shown = name.empty() ? "custom op" : escape_controls(name);
  if (!forward) fail("{}: it has no forward function", shown);
  Recording step(shown, inputs);
  const NoGrad even_for_captured_tensors;
  std::vector<std::uint64_t> versions;
  for (const Tensor& input : inputs) versions.push_back(input.defined() ? version_of(input) : 0);
  Tensors saved;
  Tensors results = forward(inputs, saved);
  if (step) {
    step.add(CustomRule{*this,
                        shown,
                        {inputs.begin(), inputs.end()},
                        save_all(saved),
                        static_cast<int>(results.size())});
  }
  for (Tensor& result : results) {
    if (!result.defined()) fail("{}: forward gave an undefined tensor", shown);
    const auto viewed = std::ranges::find_if(inputs, [&](const Tensor& input) {
      return input.defined() && TensorImpl::of(input).storage == TensorImpl::of(result).storage;
    });
    if (viewed == inputs.end()) {
      result = step.result(result.detach());
    } else if (step && TensorImpl::is_same(*viewed, result) &&
               version_of(result) != versions[viewed - inputs.begin()]) {
      Change::check_change(shown, result);
      Change::record_overwrite(result, step.result(result));
    } else {
      result = step.view_result(*viewed, result.detach(), /*is_opaque=*/true);
    }
  }
  return results;
}

Tensors checkpoint(std::function<Tensors(const Tensors&)> function, const Tensors& inputs) {
  if (!is_grad_enabled()) return function(inputs);
  const std::string_view outer_op = Saved::name_op("checkpoint");
  std::vector<Saved> saved = save_all(inputs);
  Saved::name_op(outer_op);
  std::vector<bool> required;
  for (const Tensor& input : inputs) required.push_back(asks_for_gradient(input));

  const auto shared = std::make_shared<decltype(function)>(std::move(function));
  const auto again = [shared, saved = std::move(saved), required] {
    Tensors copies = read_all(saved);
    for (std::size_t i = 0; i < copies.size(); ++i) {
      if (required[i]) copies[i] = copies[i].detach().requires_grad_();
    }
    (*shared)(copies);
  };
  Tensors results;
  Replay::run([&] { results = (*shared)(inputs); }, again);
  return results;
}

Tensor checkpoint(std::function<Tensor(const Tensor&)> function, const Tensor& input) {
  const auto on_lists = [function = std::move(function)](const Tensors& inputs) {
    return Tensors{function(inputs[0])};
  };
  return checkpoint(on_lists, Tensors{input})[0];
}

}  // namespace wick
