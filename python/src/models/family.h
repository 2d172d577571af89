#pragma once

#include "binding.h"
#include "wick/model.h"

namespace wick::python {

using SharedFamily = std::shared_ptr<const ModelFamily>;

/// For a subclass of wick.Model, or a function that makes one. Needs the GIL.
SharedFamily family_of(nb::handle make);
/// The same for a function that takes no Config.
std::function<std::unique_ptr<Model>(const Weights&)> builder_of(nb::handle make);

}  // namespace wick::python

namespace nanobind::detail {

/// A `family=` argument. What is wrong with it is named when the model is built.
template <>
struct type_caster<wick::python::SharedFamily> {
  NB_TYPE_CASTER(wick::python::SharedFamily, const_name("wick._model.Family"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!source.is_none()) value = wick::python::family_of(source);
    return true;
  }
};

}  // namespace nanobind::detail
