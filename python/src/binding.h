#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "callback.h"
#include "casters.h"
#include "gil.h"
#include "wick/ops.h"

// What the files of the extension share. `wick` exports each name without a leading underscore.
namespace wick::python {

namespace nb = nanobind;
using namespace nb::literals;

/// For a function that touches no Python object.
using WithoutGil = nb::call_guard<GilRelease>;

using Sizes = std::vector<std::int64_t>;
using OptionalTensor = std::optional<Tensor>;
/// A `device=` argument.
using DeviceChoice = std::optional<std::variant<std::string, Device>>;

inline Device device_of(const DeviceChoice& choice, Device otherwise = Device::cpu()) {
  if (!choice) return otherwise;
  const auto* name = std::get_if<std::string>(&*choice);
  return name != nullptr ? Device::open(*name) : std::get<Device>(*choice);
}

/// C++ has undefined tensors where Python has None.
inline Tensor or_undefined(const OptionalTensor& x) { return x.value_or(Tensor()); }
inline OptionalTensor or_none(const Tensor& x) {
  return x.defined() ? OptionalTensor(x) : std::nullopt;
}

/// Integers given one by one, or as one sequence.
Shape shape_of(const nb::args& sizes);

/// Defines ops both as functions of the module and as methods of Tensor.
class Ops {
 public:
  explicit Ops(const nb::module_& m)
      : module_(m), tensor_(nb::borrow<nb::class_<Tensor>>(nb::type<Tensor>())) {}

  /// `names` are those of the arguments after the first. Ops of one pointer type share their code.
  template <typename Function, typename... Names>
  void def(const char* name, Function function, const Names&... names) {
    module_.def(name, function, "input"_a, names..., WithoutGil());
    method(name, function, names...);
  }

  template <typename Function, typename... Names>
  void method(const char* name, Function function, const Names&... names) {
    tensor_.def(name, function, names..., WithoutGil());
  }

  nb::class_<Tensor>& tensor() { return tensor_; }

 private:
  nb::module_ module_;
  nb::class_<Tensor> tensor_;
};

// One for each file, in the order in which the module calls them.

void bind_errors(nb::module_& m);
void bind_types(nb::module_& m);
void bind_tensor(nb::module_& m);
void bind_creation(nb::module_& m);
void bind_elementwise(nb::module_& m);
void bind_in_place(nb::module_& m);
void bind_reductions(nb::module_& m);
void bind_rearranging(nb::module_& m);
void bind_indexing(nb::module_& m);
void bind_layers(nb::module_& m);
void bind_convolution(nb::module_& m);
void bind_dlpack(nb::module_& m);
void bind_foreign_files(nb::module_& m);
void bind_weight_files(nb::module_& m);
void bind_cuda_kernel(nb::module_& m);
void bind_modules(nb::module_& m);
void bind_config(nb::module_& m);
void bind_batch(nb::module_& m);
void bind_weights(nb::module_& m);
void bind_fast(nb::module_& m);
void bind_loaded_layers(nb::module_& m);
void bind_family(nb::module_& m);
void bind_optimizers(nb::module_& m);
void bind_process_group(nb::module_& m);
void bind_language_model(nb::module_& m);
void bind_user_functions(nb::module_& m);
void bind_flash_attn(nb::module_& m);
void bind_text(nb::module_& m);
void bind_generator(nb::module_& m);
void bind_server(nb::module_& m);
void bind_embedder(nb::module_& m);
void bind_media(nb::module_& m);

}  // namespace wick::python
