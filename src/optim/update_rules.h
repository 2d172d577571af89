#pragma once

#include "optim/parameter_state.h"
#include "wick/optim.h"

// What tells the optimizers apart.
namespace wick::optim {

void check_options(const SGDOptions& options);
void check_options(const AdamWOptions& options);

ParameterState::Moments moments_of(const SGDOptions& options);
ParameterState::Moments moments_of(const AdamWOptions& options);

/// Moves the master, and the parameter with it.
void update(ParameterState& state, const Tensor& gradient, const SGDOptions& options);
void update(ParameterState& state, const Tensor& gradient, const AdamWOptions& options);

/// Throws unless the value is finite and 0 or more.
void check_not_negative(std::string_view op, std::string_view name, double value);

}  // namespace wick::optim
