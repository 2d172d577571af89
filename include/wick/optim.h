#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "wick/export.h"
#include "wick/tensor.h"

// Results follow PyTorch. Nothing here waits for the device, except to load a state.
namespace wick::optim {

struct WICK_API SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

struct WICK_API AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
  /// Otherwise the decay is part of the gradient, as in Adam.
  bool decoupled_weight_decay = true;
};

/// For each f16 or bf16 parameter, an optimizer updates an f32 master and rounds that. Parameters
/// may be loaded, changed or moved between steps: the master and the state follow them.
class WICK_API Optimizer {
 public:
  virtual ~Optimizer();
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;

  /// Updates each parameter that has a gradient, at its group's rate times `lr_scale`.
  void step(double lr_scale = 1);
  /// Frees the gradients.
  void zero_grad();

  /// Of all groups, in order.
  Tensors parameters() const;
  /// Such as "3.exp_avg" for the parameter at index 3, and "3.lr" for an option of its group.
  TensorMap state_dict() const;
  /// Sets the options too, if the state has them. Changes nothing if it throws.
  void load_state_dict(const TensorMap& state);

 protected:
  Optimizer();

 private:
  friend struct Groups;
  std::unique_ptr<struct Groups> groups_;
};

/// An optimizer with options for each group of parameters. The first group has the index 0.
template <typename Options>
class WICK_API BasicOptimizer : public Optimizer {
 public:
  explicit BasicOptimizer(const Tensors& parameters, const Options& options = {});

  /// A parameter belongs to one group only.
  void add_param_group(const Tensors& parameters, const Options& options);
  Options options(int group = 0) const;
  void set_options(const Options& options, int group = 0);
};

using SGD = BasicOptimizer<SGDOptions>;
using AdamW = BasicOptimizer<AdamWOptions>;

/// Scales the gradients so that their joint 2-norm is at most `max_norm`, and returns what it was.
WICK_API Tensor clip_grad_norm_(const Tensors& parameters, double max_norm);
WICK_API void clip_grad_value_(const Tensors& parameters, double clip_value);

/// From the count of steps so far to the next one's `lr_scale`.
using Schedule = std::function<double(std::int64_t step)>;

/// These two fall from 1 to `final_scale` over `steps`, and then stay there.
WICK_API Schedule cosine_schedule(std::int64_t steps, double final_scale = 0);
WICK_API Schedule linear_schedule(std::int64_t steps, double final_scale = 0);
/// Starts at 1, and is multiplied by `gamma` after every `step_size` steps.
WICK_API Schedule step_schedule(std::int64_t step_size, double gamma = 0.1);
/// Rises evenly from 1 / steps to 1. Then `after` starts, from its own step 0, if it is given.
WICK_API Schedule warmup_schedule(std::int64_t steps, Schedule after = {});

}  // namespace wick::optim
