#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/tensor_impl.h"
#include "wick/ops.h"
#include "wick/safetensors.h"

namespace wick::optim {

/// What an optimizer keeps for one parameter.
class ParameterState {
 public:
  /// The moments that a rule keeps, and whether a parameter may have taken steps without them.
  struct Moments {
    std::span<const std::string_view> names;
    bool are_optional = false;
  };

  explicit ParameterState(Tensor parameter) : parameter_(std::move(parameter)) {}
  /// From what `save` gave. It throws unless the fields fit, and `source` names them in errors.
  ParameterState(Tensor parameter, const TensorMap& fields, const Moments& moments,
                 std::string_view source);
  /// Empty before the first step.
  TensorMap save() const;

  /// Brings the state up to date with the parameter, and counts the step.
  void begin_step();
  /// Once the parameter has the master's value again.
  void end_step();

  const Tensor& parameter() const { return parameter_; }
  /// The parameter's value in f32 or f64: the parameter itself, unless that is narrower.
  const Tensor& master() const { return master_.defined() ? master_ : parameter_; }
  bool has_master() const { return master_.defined(); }
  std::int64_t steps() const { return *data_as<std::int64_t>(steps_); }
  bool has_moment(std::string_view name) const { return moments_.contains(name); }
  /// Like the master, and zeros at first.
  const Tensor& moment(std::string_view name);

 private:
  bool was_changed_by_others() const;
  void refresh_master();

  Tensor parameter_;
  Tensor master_;
  TensorMap moments_;
  /// A tensor, so that what `save` gave stays true to the moments, which it shares too.
  Tensor steps_ = zeros({}, DType::i64);
  /// The parameter as the last step left it.
  std::weak_ptr<Storage> storage_;
  std::uint64_t version_ = 0;
  std::uint32_t returns_ = 0;
};

}  // namespace wick::optim
