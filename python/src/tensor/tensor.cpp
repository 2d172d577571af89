#include "binding.h"
#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"

// What a tensor is: its properties, conversions and gradient.
namespace wick::python {
namespace {

/// Python's number types hold every element exactly.
nb::object item_of(const Tensor& x) {
  const auto read = [&]<typename T>(T) {
    const GilRelease released;
    return x.item<T>();
  };
  if (x.dtype() == DType::boolean) return nb::bool_(read(false));
  if (x.dtype() == DType::i64 || x.dtype() == DType::i32 || x.dtype() == DType::u8) {
    return nb::int_(read(std::int64_t{}));
  }
  return nb::float_(read(0.0));
}

Tensor converted(const Tensor& x, const DeviceChoice& device, std::optional<DType> dtype,
                 bool /*non_blocking*/, bool copy) {
  const Device target = device_of(device, x.device());
  if (copy && target == x.device() && dtype.value_or(x.dtype()) == x.dtype()) return x.clone();
  return x.to(target).to(dtype.value_or(x.dtype()));
}

nb::object as_numpy(const Tensor& x) {
  if (!x.device().is_cpu()) fail("numpy: the tensor is on {}; call cpu first", x.device().name());
  if (is_recorded(x)) fail("numpy: the tensor requires a gradient; call detach first");
  if (x.dtype() == DType::bf16 || is_for_storage(x.dtype())) {
    fail("numpy: NumPy has no {}; call float first", x.dtype());
  }
  return nb::module_::import_("numpy").attr("from_dlpack")(x.detach());
}

nb::object as_list(const Tensor& x) {
  const bool needs_widening = x.dtype() == DType::bf16 || is_for_storage(x.dtype());
  Tensor host;
  {
    const GilRelease released;
    host = x.detach().to(Device::cpu()).to(needs_widening ? DType::f32 : x.dtype());
  }
  return as_numpy(host).attr("tolist")();
}

void bind_properties(nb::class_<Tensor>& tensor) {
  const auto shape = +[](const Tensor& x) { return x.shape(); };
  tensor.def_prop_ro("shape", shape)
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("device", &Tensor::device)
      .def_prop_ro("ndim", &Tensor::dim)
      .def_prop_ro("is_cuda", [](const Tensor& x) { return Backend::of(x).type() == "cuda"; })
      .def("dim", &Tensor::dim)
      .def("size", shape)
      .def("size", &Tensor::size, "dim"_a)
      .def(
          "stride", +[](const Tensor& x) { return x.strides(); })
      .def("stride", &Tensor::stride, "dim"_a)
      .def("numel", &Tensor::numel)
      .def(
          "element_size", +[](const Tensor& x) { return size_of(x.dtype()); })
      .def(
          "data_ptr", +[](const Tensor& x) { return reinterpret_cast<std::int64_t>(x.data()); })
      .def("is_contiguous", &Tensor::is_contiguous)
      .def("is_floating_point", [](const Tensor& x) { return is_floating_point(x.dtype()); })
      .def(
          "__len__", +[](const Tensor& x) {
            if (x.dim() == 0) throw nb::type_error("len: the tensor has no dimension");
            return x.size(0);
          });
  tensor.def("__hash__", [](nb::handle self) { return std::hash<PyObject*>()(self.ptr()) >> 4; });
}

void bind_reading(nb::class_<Tensor>& tensor) {
  tensor.def("item", &item_of, nb::sig("def item(self) -> typing.Any"))
      .def("tolist", &as_list, nb::sig("def tolist(self) -> typing.Any"))
      .def("numpy", &as_numpy, nb::sig("def numpy(self) -> numpy.typing.NDArray[typing.Any]"))
      .def("__bool__", [](const Tensor& x) { return nb::bool_(nb::handle(item_of(x))); })
      .def("__int__", [](const Tensor& x) { return nb::int_(nb::handle(item_of(x))); })
      .def("__float__", [](const Tensor& x) { return nb::float_(nb::handle(item_of(x))); })
      .def("__repr__", [](const Tensor& x) { return to_string(x); }, WithoutGil());
  tensor.def("__index__", [](const Tensor& x) {
    if (x.numel() != 1 || is_floating_point(x.dtype())) {
      throw nb::type_error("only a tensor of one integer can be used as an index");
    }
    return nb::int_(nb::handle(item_of(x)));
  });
  tensor.def("__format__", [](const Tensor& x, const nb::str& spec) {
    const nb::object shown = x.dim() == 0 ? item_of(x) : nb::cast(to_string(x));
    return nb::str(shown.attr("__format__")(spec));
  });
  tensor.def(
      "__array__",
      [](const Tensor& x, nb::handle dtype, std::optional<bool> copy) {
        return call_python("numpy", copy.value_or(false) ? "array" : "asarray", as_numpy(x), dtype);
      },
      "dtype"_a = nb::none(), "copy"_a = nb::none());
  // So that NumPy's arrays and scalars leave arithmetic with a tensor to the tensor.
  tensor.attr("__array_priority__") = 1000;
}

template <DType kDType>
Tensor cast_to(const Tensor& x) {
  return x.to(kDType);
}

void bind_conversions(Ops& ops) {
  const auto like =
      +[](const Tensor& x, const Tensor& other) { return x.to(other.device()).to(other.dtype()); };
  ops.method("to", &converted, "device"_a = nb::none(), "dtype"_a = nb::none(),
             "non_blocking"_a = false, "copy"_a = false);
  ops.method(
      "to",
      +[](const Tensor& x, DType dtype, bool non_blocking, bool copy) {
        return converted(x, std::nullopt, dtype, non_blocking, copy);
      },
      "dtype"_a, "non_blocking"_a = false, "copy"_a = false);
  ops.method("to", like, "other"_a);
  ops.method("type_as", like, "other"_a);
  ops.method("cpu", +[](const Tensor& x) { return x.to(Device::cpu()); });
  ops.method(
      "cuda",
      +[](const Tensor& x) { return Backend::of(x).type() == "cuda" ? x : x.to(Device::cuda()); });
  ops.method("float", &cast_to<DType::f32>);
  ops.method("half", &cast_to<DType::f16>);
  ops.method("bfloat16", &cast_to<DType::bf16>);
  ops.method("double", &cast_to<DType::f64>);
  ops.method("long", &cast_to<DType::i64>);
  ops.method("int", &cast_to<DType::i32>);
  ops.method("bool", &cast_to<DType::boolean>);
  ops.method("contiguous", +[](const Tensor& x) { return x.contiguous(); });
  ops.def("clone", +[](const Tensor& x) { return x.clone(); });
  ops.def("detach", +[](const Tensor& x) { return x.detach(); });
}

void bind_gradient(nb::class_<Tensor>& tensor) {
  tensor.def_prop_rw("requires_grad", &Tensor::requires_grad,
                     [](const Tensor& x, bool required) { x.requires_grad_(required); });
  tensor.def(
      "requires_grad_",
      [](const Tensor& x, bool required) {
        x.requires_grad_(required);
        return &x;
      },
      "requires_grad"_a = true, nb::rv_policy::none);
  tensor.def_prop_ro("is_leaf", &Tensor::is_leaf);
  // A backward pass on another thread may need the GIL while it holds the gradient's lock.
  tensor.def_prop_rw(
      "grad",
      [](const Tensor& x) {
        const GilRelease released;
        return or_none(x.grad());
      },
      [](const Tensor& x, const OptionalTensor& gradient) {
        const GilRelease released;
        x.set_grad(or_undefined(gradient));
      },
      nb::for_setter("gradient"_a.none()));
  tensor.def_prop_rw("data", &unwatched, [](const Tensor& x, const Tensor& data) {
    // `x.data -= y` assigns what it has just changed.
    const bool is_same = x.data() == data.data() && x.shape() == data.shape() &&
                         x.strides() == data.strides() && x.dtype() == data.dtype();
    if (!is_same) replace_data(x, data);
  });
  tensor.def("__deepcopy__", [](nb::handle_t<Tensor> self, nb::handle memo) {
    const auto& x = nb::cast<const Tensor&>(self);
    if (!x.is_leaf()) fail("deepcopy: the tensor is the result of a recorded op; detach it first");
    nb::object copy = call_python(self.type(), x.detach().clone());
    nb::cast<const Tensor&>(copy).requires_grad_(x.requires_grad());
    const nb::object gradient = self.attr("grad");
    copy.attr("grad") = call_python("copy", "deepcopy", gradient, memo);
    return copy;
  });
  tensor.def(
      "backward",
      [](const Tensor& x, const OptionalTensor& gradient, bool retain_graph) {
        x.backward(or_undefined(gradient), retain_graph);
      },
      "gradient"_a = nb::none(), "retain_graph"_a = false, WithoutGil());
}

}  // namespace

void bind_tensor(nb::module_& m) {
  nb::class_<Tensor> tensor(m, "Tensor", nb::is_weak_referenceable(),
                            "A strided array on a device. Views share their elements.");
  tensor.def(nb::init<const Tensor&>(), "other"_a, "Another handle to the same tensor.");
  Ops ops(m);
  bind_properties(tensor);
  bind_reading(tensor);
  bind_conversions(ops);
  bind_gradient(tensor);
  m.def("is_grad_enabled", &is_grad_enabled);
  m.def("_set_grad_enabled", &set_grad_enabled);
}

}  // namespace wick::python
