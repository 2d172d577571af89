#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include "binding.h"
#include "core/fail.h"
#include "core/tape.h"

namespace wick::python {
namespace {

using Code = nb::dlpack::dtype_code;
using IntPair = std::pair<int, int>;

struct DLPackType {
  DType dtype;
  Code code;
};

constexpr DLPackType kDLPackTypes[] = {
    {DType::f32, Code::Float}, {DType::f16, Code::Float},    {DType::bf16, Code::Bfloat},
    {DType::f64, Code::Float}, {DType::i64, Code::Int},      {DType::i32, Code::Int},
    {DType::u8, Code::UInt},   {DType::boolean, Code::Bool}, {DType::f8_e4m3, Code::Float8_E4M3FN}};

nb::dlpack::dtype described(const DLPackType& type) {
  return {static_cast<std::uint8_t>(type.code), static_cast<std::uint8_t>(8 * size_of(type.dtype)),
          1};
}

template <typename... Args>
[[noreturn]] void refuse_exchange(fmt::format_string<const Args&...> format, const Args&... args) {
  throw nb::buffer_error(fmt::format(format, args...).c_str());
}

IntPair dlpack_device(const Tensor& x) {
  if (x.device().is_cpu()) return {nb::device::cpu::value, 0};
  return {nb::device::cuda::value, *gpu_index(x.device())};
}

template <typename... Traits>
nb::object lend(const Tensor& x, nb::handle owner) {
  const auto* type = std::ranges::find(kDLPackTypes, x.dtype(), &DLPackType::dtype);
  const std::vector<std::size_t> sizes(x.shape().begin(), x.shape().end());
  const auto [device, index] = dlpack_device(x);
  return nb::cast(nb::ndarray<nb::array_api, Traits...>(x.data(), sizes.size(), sizes.data(), owner,
                                                        x.strides().begin(), described(*type),
                                                        device, index));
}

nb::object export_tensor(const Tensor& given, std::optional<std::int64_t> /*stream*/,
                         std::optional<IntPair> max_version, std::optional<IntPair> device,
                         std::optional<bool> copy) {
  if (given.requires_grad())
    refuse_exchange("__dlpack__: the tensor requires a gradient; call detach first");
  if (is_quantized(given.dtype()) || is_packed(given))
    refuse_exchange("__dlpack__: DLPack has no {}", given.dtype());
  if (device && *device != dlpack_device(given))
    refuse_exchange("__dlpack__: dl_device must be the tensor's");
  const Tensor x = copy.value_or(false) ? given.clone() : given.detach();
  x.device().synchronize();
  const nb::object owner = nb::cast(x, nb::rv_policy::copy);
  const nb::object array = is_frozen(x) ? lend<nb::ro>(x, owner) : lend<>(x, owner);
  return array.attr("__dlpack__")("max_version"_a = max_version);
}

Tensor import_tensor(nb::handle source) {
  const nb::object capsule = source.attr("__dlpack__")("max_version"_a = IntPair(1, 1));
  nb::ndarray<> writable;
  const bool is_writable = nb::try_cast(capsule, writable, false);
  const auto array =
      is_writable ? nb::ndarray<nb::ro>(writable) : nb::cast<nb::ndarray<nb::ro>>(capsule, false);
  const auto* type = std::ranges::find(kDLPackTypes, array.dtype(), described);
  if (type == std::end(kDLPackTypes)) refuse_exchange("from_dlpack: wick has no such dtype");
  const Shape shape(std::span(array.shape_ptr(), array.ndim()));
  const Shape strides(std::span(array.stride_ptr(), array.ndim()));
  if (array.device_type() != nb::device::cpu::value) refuse_exchange("from_dlpack: not on the CPU");
  if (shape.numel() == 0) return Tensor::empty(shape, type->dtype);
  const std::shared_ptr<void> memory(const_cast<void*>(array.data()), [array](void*) {});
  Tensor x = wrap_memory(memory, shape, strides, type->dtype, Device::cpu());
  if (!is_writable) freeze(x);
  return x;
}

}  // namespace

void bind_dlpack(nb::module_& m) {
  const auto none = nb::none();
  Ops(m)
      .tensor()
      .def("__dlpack_device__", &dlpack_device)
      .def("__dlpack__", &export_tensor, nb::kw_only(), "stream"_a = none, "max_version"_a = none,
           "dl_device"_a = none, "copy"_a = none);
  m.def("from_dlpack", &import_tensor, "ext_tensor"_a);
}

}  // namespace wick::python
