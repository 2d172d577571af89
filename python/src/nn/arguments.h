#pragma once

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <memory>

#include "binding.h"
#include "wick/batch.h"
#include "wick/fast.h"
#include "wick/share.h"

// The arguments of layers and of fused ops, as Python gives them.
namespace wick::python {

/// A dimension, whole or one rank's share.
using Size = std::variant<std::int64_t, Share>;
inline Share share_of(const Size& size) {
  return std::visit([](auto given) { return Share(given); }, size);
}

/// None stands for no activation.
using ActivationName = std::optional<std::string_view>;
Activation activation_named(ActivationName name);
ActivationName name_of(Activation activation);
fast::Score score_named(std::string_view name);

/// The named tuples of wick/fast.py.
using NormFields = std::tuple<Tensor, OptionalTensor, float, bool>;
using RotationFields = std::pair<Tensor, float>;
using SequencesFields =
    std::tuple<Tensor, std::int64_t, OptionalTensor, OptionalTensor, OptionalTensor>;
using SwigluFields = std::optional<std::pair<float, float>>;
inline std::optional<fast::ClampedSwiglu> swiglu_of(const SwigluFields& fields) {
  return fields ? std::optional(fast::ClampedSwiglu{fields->first, fields->second}) : std::nullopt;
}
inline fast::Norm norm_of(const NormFields& fields) {
  const auto& [weight, bias, eps, centered] = fields;
  return {weight, or_undefined(bias), eps, centered};
}
inline fast::Rotation rotation_of(const std::optional<RotationFields>& fields) {
  return fields ? fast::Rotation{fields->first, fields->second} : fast::Rotation{};
}

/// Python's Batch. A step's own points into the engine, and Python may keep it for any time, so it
/// is only lent.
class LentBatch {
 public:
  using Loan = std::shared_ptr<const void>;

  /// Usable while `loan` lives. Whole sequences own all that they need, and are usable for ever.
  explicit LentBatch(Batch batch, const Loan& loan = nullptr)
      : batch_(std::move(batch)), loan_(loan) {}

  const Batch& operator*() const;
  Batch& changed();

 private:
  Batch batch_;
  std::weak_ptr<const void> loan_;
};

}  // namespace wick::python
