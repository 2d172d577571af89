#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include "binding.h"
#include "core/backend.h"
#include "core/fail.h"
#include "core/layout.h"
#include "core/tensor_impl.h"

// On a GPU, wick and other libraries hand out freed memory at once, each trusting its own stream's
// order. So streams are ordered twice: when memory is shared, and when it is given back.
namespace wick::python {
namespace {

using Code = nb::dlpack::dtype_code;
using IntPair = std::pair<int, int>;
using Array = nb::ndarray<nb::ro>;

// Two of the protocol's streams.
constexpr std::intptr_t kUnordered = -1;
constexpr std::intptr_t kDefaultStream = 1;

constexpr IntPair kHost{nb::device::cpu::value, 0};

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

/// For a destructor. A GPU that has failed says so again at the next call.
void ignoring_failure(const std::function<void()>& work) noexcept {
  try {
    work();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

/// wick's memory, while another library uses it on `stream`.
class Loan {
 public:
  Loan(Tensor x, std::intptr_t stream) : tensor_(std::move(x)), stream_(stream) {
    if (is_ordered()) streams()->order_streams(streams()->own_stream(), handle());
    ++TensorImpl::of(tensor_).storage->loans;
  }

  ~Loan() {
    ++TensorImpl::of(tensor_).storage->returns;
    if (!is_ordered()) return;
    ignoring_failure([&] {
      // Any stream but the default one may have been destroyed since.
      if (stream_ != kDefaultStream) return streams()->synchronize_all_streams();
      streams()->order_streams(handle(), streams()->own_stream());
    });
  }

  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

 private:
  Streams* streams() const { return Backend::of(tensor_).streams(); }
  void* handle() const { return reinterpret_cast<void*>(stream_); }
  bool is_ordered() const { return streams() != nullptr && stream_ != kUnordered; }

  Tensor tensor_;
  std::intptr_t stream_;
};

IntPair dlpack_device(const Tensor& x) {
  const Backend& backend = Backend::of(x);
  if (backend.is_host()) return kHost;
  if (backend.type() != "cuda") {
    refuse_exchange("__dlpack__: the tensor is on {}; call cpu first", backend.name());
  }
  return {nb::device::cuda::value, *backend.index()};
}

template <typename... Traits>
nb::object as_array(const Tensor& x, nb::handle owner) {
  const auto type = std::ranges::find(kDLPackTypes, x.dtype(), &DLPackType::dtype);
  const std::vector<std::size_t> sizes(x.shape().begin(), x.shape().end());
  const auto [device, index] = dlpack_device(x);
  return nb::cast(nb::ndarray<nb::array_api, Traits...>(x.data(), sizes.size(), sizes.data(), owner,
                                                        x.strides().begin(), described(*type),
                                                        device, index));
}

nb::object export_tensor(const Tensor& given, std::optional<std::intptr_t> stream,
                         std::optional<IntPair> max_version, std::optional<IntPair> device,
                         std::optional<bool> copy) {
  if (given.requires_grad())
    refuse_exchange("__dlpack__: the tensor requires a gradient; call detach first");
  if (is_quantized(given.dtype()) || is_packed(given)) {
    refuse_exchange("__dlpack__: DLPack cannot describe this {} weight; call float first",
                    given.dtype());
  }
  if (stream && *stream < kUnordered)
    refuse_exchange("__dlpack__: stream must be -1 or more, but is {}", *stream);
  const bool moves = device && *device != dlpack_device(given);
  if (moves && (*device != kHost || copy == false)) {
    refuse_exchange("__dlpack__: dl_device must be the tensor's, or the CPU if a copy is allowed");
  }
  Tensor x;
  std::unique_ptr<Loan> loan;
  {
    const GilRelease released;
    x = moves ? given.to(Device::cpu()) : copy == true ? given.clone() : given.detach();
    loan = std::make_unique<Loan>(x, stream.value_or(0) == 0 ? kDefaultStream : *stream);
  }
  const nb::capsule owner(loan.release(),
                          [](void* ended) noexcept { delete static_cast<Loan*>(ended); });
  const nb::object array = is_frozen(x) ? as_array<nb::ro>(x, owner) : as_array<>(x, owner);
  return array.attr("__dlpack__")("max_version"_a = max_version);
}

Device device_of_producer(nb::handle source) {
  const nb::object locate = source.attr("__dlpack_device__");
  const auto [type, index] = nb::cast<IntPair>(call_python(locate));
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value) return Device::cpu();
  if (type != nb::device::cuda::value) {
    refuse_exchange("from_dlpack: the device must be a CPU or a CUDA GPU, but has type {}", type);
  }
  return Device::cuda(index);
}

/// The producer makes wick's stream wait for its own work.
nb::object request_capsule(nb::handle source, Device device) {
  nb::object stream = nb::none();
  if (Streams* streams = Backend::of(device).streams()) {
    stream = nb::int_(reinterpret_cast<std::intptr_t>(streams->own_stream()));
  }
  const nb::object lend = source.attr("__dlpack__");
  try {
    return call_python(lend, "stream"_a = stream, "max_version"_a = IntPair(1, 1));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return call_python(lend, "stream"_a = stream);  // From before DLPack 1.0.
}

DType dtype_of_array(const Array& array, nb::handle source) {
  const auto type = std::ranges::find(kDLPackTypes, array.dtype(), described);
  if (type != std::end(kDLPackTypes)) return type->dtype;
  const nb::str name(nb::handle(nb::getattr(source, "dtype", nb::str("like this one"))));
  refuse_exchange("from_dlpack: wick has no dtype {}; convert it first", name.c_str());
}

Shape strides_of_array(const Array& array, const Shape& shape) {
  const Shape given(std::span(array.stride_ptr(), array.ndim()));
  Shape strides = contiguous_strides(shape);
  for (int d = 0; d < shape.rank(); ++d) {
    if (shape[d] > 1) strides[d] = given[d];
    if (strides[d] < 0)
      refuse_exchange("from_dlpack: wick has no negative strides, but got {}; copy it first",
                      given);
  }
  return strides;
}

/// An array may hold a tensor of wick, which holds another array, and so on for each round trip. So
/// those that are dropped meanwhile wait their turn, or the chain could overflow the stack.
void give_back(Array array) {
  thread_local std::vector<Array>* waiting = nullptr;
  if (waiting != nullptr) return waiting->push_back(std::move(array));
  const GilAcquire gil;
  std::vector<Array> arrays;
  arrays.push_back(std::move(array));
  waiting = &arrays;
  while (!arrays.empty()) {
    const Array dropped = std::move(arrays.back());
    arrays.pop_back();
  }
  waiting = nullptr;
}

Tensor import_tensor(nb::handle source) {
  if (nb::isinstance<Tensor>(source)) return nb::cast<const Tensor&>(source).detach();
  if (!nb::hasattr(source, "__dlpack__")) {
    throw nb::type_error(
        fmt::format("from_dlpack: {} has no __dlpack__", nb::inst_name(source).c_str()).c_str());
  }
  const Device device = device_of_producer(source);
  const nb::object capsule = request_capsule(source, device);
  nb::ndarray<> writable;
  const bool is_writable = nb::try_cast(capsule, writable, false);
  Array array(writable);
  if (!is_writable && !nb::try_cast(capsule, array, false)) {
    refuse_exchange("from_dlpack: __dlpack__ gave no unused capsule of DLPack 0 or 1");
  }

  const DType dtype = dtype_of_array(array, source);
  const Shape shape(std::span(array.shape_ptr(), array.ndim()));
  if (shape.numel() == 0) return Tensor::empty(shape, dtype, device);
  const Shape strides = strides_of_array(array, shape);
  if (reinterpret_cast<std::uintptr_t>(array.data()) % size_of(dtype) != 0) {
    refuse_exchange("from_dlpack: the data must be aligned to {} bytes; copy it first",
                    size_of(dtype));
  }
  // The deleter owns the array, and lets it go once wick's kernels are done with it.
  const std::shared_ptr<void> memory(const_cast<void*>(array.data()),
                                     [array, device](void* /*data*/) mutable {
                                       if (Streams* streams = Backend::of(device).streams())
                                         ignoring_failure([&] { streams->drain_stream(); });
                                       give_back(std::move(array));
                                     });
  Tensor x = wrap_memory(memory, shape, strides, dtype, device);
  ++TensorImpl::of(x).storage->loans;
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
  m.def("from_dlpack", &import_tensor, "ext_tensor"_a,
        "A tensor over another library's memory. Read-only memory stays so.");
}

}  // namespace wick::python
