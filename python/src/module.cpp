#include "binding.h"
#include "wick/error.h"

namespace wick::python {
namespace {

/// Bad indices and dimensions are IndexErrors too, as in PyTorch.
void translate_range_error(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(" is out of range for ") == std::string::npos) throw;
    PyErr_SetString(static_cast<PyObject*>(type), error.what());
  }
}

void bind_errors(nb::module_& m) {
  const nb::exception<Error> error(m, "Error", PyExc_RuntimeError);
  const nb::tuple bases = nb::make_tuple(error, nb::handle(PyExc_IndexError));
  const nb::handle range_error = PyErr_NewException("wick._core.RangeError", bases.ptr(), nullptr);
  if (!range_error) throw nb::python_error();
  m.attr("RangeError") = range_error;
  nb::register_exception_translator(translate_range_error, range_error.ptr());
}

}  // namespace

void check_signals() {
  const nb::gil_scoped_acquire gil;
  if (gil && PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace wick::python

NB_MODULE(_core, m) {
  using namespace wick::python;
  bind_errors(m);
  bind_types(m);
  bind_tensor(m);
  bind_creation(m);
  bind_elementwise(m);
  bind_in_place(m);
  bind_reductions(m);
  bind_rearranging(m);
  bind_indexing(m);
  bind_layers(m);
  bind_convolution(m);
  bind_dlpack(m);
  bind_weight_files(m);
  bind_cuda_kernel(m);
  bind_modules(m);
  bind_optimizers(m);
  bind_language_model(m);
}
