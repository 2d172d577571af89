#include <fmt/core.h>

#include "binding.h"
#include "core/backend.h"
#include "core/fail.h"

namespace wick::python {
namespace {

void bind_dtype(nb::module_& m) {
  nb::enum_<DType> type(m, "dtype");
  type.value("float32", DType::f32)
      .value("float16", DType::f16)
      .value("bfloat16", DType::bf16)
      .value("float64", DType::f64)
      .value("int64", DType::i64)
      .value("int32", DType::i32)
      .value("uint8", DType::u8)
      .value("bool", DType::boolean)
      .value("float8_e4m3fn", DType::f8_e4m3);
  for (auto i = static_cast<int>(DType::q4_0); is_quantized(static_cast<DType>(i)); ++i) {
    const auto dtype = static_cast<DType>(i);
    type.value(std::string(to_string(dtype)).c_str(), dtype);
  }
  const auto spell = [](nb::handle self) { return nb::str("wick.{}").format(self.attr("name")); };
  type.def("__repr__", spell).def("__str__", spell);
  type.def_prop_ro("is_floating_point", [](DType dtype) { return is_floating_point(dtype); });
  type.def_prop_ro("itemsize", [](DType dtype) { return size_of(dtype); });
}

void bind_device(nb::module_& m) {
  nb::class_<Device>(m, "device")
      .def(
          "__init__",
          [](Device* self, const DeviceChoice& name, std::optional<int> index) {
            const Device device = device_of(name);
            const Backend& backend = Backend::of(device);
            new (self) Device(index && backend.index()
                                  ? Device::open(fmt::format("{}:{}", backend.type(), *index))
                                  : device);
          },
          "type"_a, "index"_a = nb::none(), WithoutGil(), "One of cpu, cuda, cuda:N and auto.")
      .def_prop_ro("type", [](const Device& self) { return Backend::of(self).type(); })
      .def_prop_ro("index", [](const Device& self) { return Backend::of(self).index(); })
      .def("synchronize", &Device::synchronize, WithoutGil())
      .def("__str__", &Device::name)
      .def("__repr__", [](const Device& self) { return fmt::format("device('{}')", self.name()); })
      .def("__hash__",
           [](const Device& self) { return Backend::of(self).index().value_or(-1) + 1; })
      .def(
          "__eq__", [](const Device& a, const Device& b) { return a == b; }, nb::is_operator(),
          nb::sig("def __eq__(self, other: object, /) -> bool"));
}

}  // namespace

Shape shape_of(const nb::args& sizes) {
  Sizes list;
  if (nb::try_cast(sizes, list) || (sizes.size() == 1 && nb::try_cast(sizes[0], list))) {
    return Shape(list);
  }
  throw nb::type_error(
      fmt::format("expected integers, or one sequence of them, but got {}", nb::repr(sizes).c_str())
          .c_str());
}

void bind_types(nb::module_& m) {
  bind_dtype(m);
  bind_device(m);
  m.def("set_num_threads", &set_num_threads, "count"_a, WithoutGil());
  m.def("get_num_threads", &get_num_threads, WithoutGil());
}

}  // namespace wick::python
