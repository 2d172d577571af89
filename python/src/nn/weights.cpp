#include "nn/weights.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "core/fail.h"
#include "nn/arguments.h"

namespace wick::python {
namespace {

void bind_share(nb::module_& m) {
  nb::class_<Share>(m, "Share", "The part of a dimension that one rank holds.")
      .def_ro("whole", &Share::whole)
      .def_ro("start", &Share::start)
      .def_ro("size", &Share::size)
      .def("__mul__", &Share::operator*, nb::is_operator(), "From heads to their elements.")
      .def("__repr__", [](const Share& self) {
        return fmt::format("Share({} to {} of {})", self.start, self.end(), self.whole);
      });
}

void bind_stored_tensor(nb::module_& m) {
  using Transform = std::function<Tensor(Tensor)>;
  using Parts = std::vector<StoredTensor>;
  nb::class_<StoredTensor>(m, "StoredTensor",
                           "A tensor of a checkpoint, with whatever has to be done to it on "
                           "loading. The work waits until it is read.")
      .def(nb::init<Tensor>(), "source"_a)
      .def_prop_ro("shape", [](const StoredTensor& self) { return self.shape(); })
      .def_prop_ro("dtype", &StoredTensor::dtype)
      .def_static("concatenated", &StoredTensor::concatenated, "parts"_a, "Their rows in turn.")
      .def_static(
          "combined",
          [](Parts parts, const Sizes& shape, DType dtype,
             const std::function<Tensor(Parts)>& make) {
            return StoredTensor::combined(std::move(parts), Shape(shape), dtype,
                                          [make](std::span<const StoredTensor> all) {
                                            return make({all.begin(), all.end()});
                                          });
          },
          "parts"_a, "shape"_a, "dtype"_a, "make"_a,
          "What `make` reads from several, such as quantized values and their scales.")
      .def(
          "transformed",
          [](const StoredTensor& self, const Transform& transform,
             const std::optional<Sizes>& shape, std::optional<DType> dtype) {
            return self.transformed(shape ? Shape(*shape) : self.shape(),
                                    dtype.value_or(self.dtype()), transform);
          },
          "transform"_a, "shape"_a = nb::none(), "dtype"_a = nb::none(),
          "What `transform` makes of it. Give the shape and the dtype if they change.")
      .def("narrow", &StoredTensor::narrow, "dim"_a, "start"_a, "length"_a)
      .def("transposed", &StoredTensor::transposed, "With the last two dimensions swapped.")
      .def("converted", nb::overload_cast<DType>(&StoredTensor::converted, nb::const_), "dtype"_a)
      .def("read", &StoredTensor::read, WithoutGil());
}

void bind_opening(nb::class_<Weights>& weights) {
  const auto with_options = [](auto define) {
    define(nb::kw_only(), "device"_a = nb::none(), "dtype"_a = nb::none(), "trainable"_a = false,
           WithoutGil());
  };
  using Type = std::optional<DType>;
  with_options([&](const auto&... options) {
    weights.def(
        "__init__",
        [](Weights* self, const TensorMap& tensors, const DeviceChoice& device, Type dtype,
           bool trainable) { new (self) Weights(tensors, {device_of(device), dtype, trainable}); },
        "tensors"_a, options...,
        "`dtype` is that of the activations. If `trainable`, each tensor is a copy in it that "
        "requires a gradient. Otherwise they are frozen.");
    weights.def_static(
        "open",
        [](const std::filesystem::path& file, const DeviceChoice& device, Type dtype,
           bool trainable) { return Weights::open(file, {device_of(device), dtype, trainable}); },
        "file"_a, options..., "Maps a safetensors or PyTorch file, or the shards of an index.");
    weights.def_static(
        "random",
        [](const DeviceChoice& device, Type dtype, bool trainable) {
          return Weights::random({device_of(device), dtype, trainable});
        },
        options..., "Any tensor that is asked for, as transformers initializes it.");
  });
}

void bind_tensors_of(nb::class_<Weights>& weights) {
  weights
      .def(
          "tensor",
          [](const Weights& self, std::string_view name, const Sizes& shape) {
            return self.tensor(name, Shape(shape));
          },
          "name"_a, "shape"_a, WithoutGil(), "In the activations' dtype.")
      .def(
          "exact",
          [](const Weights& self, std::string_view name, const Sizes& shape) {
            return self.exact(name, Shape(shape));
          },
          "name"_a, "shape"_a, WithoutGil(), "In float32, unless it is trainable.")
      .def(
          "buffer",
          [](const Weights& self, std::string_view name, const Sizes& shape) {
            return self.buffer(name, Shape(shape));
          },
          "name"_a, "shape"_a, WithoutGil(), "In float32, and never trained.")
      .def(
          "vector",
          [](const Weights& self, std::string_view name, const Size& size) {
            return self.vector(name, share_of(size));
          },
          "name"_a, "size"_a, WithoutGil(), "The same, of which only a share may be read.")
      .def(
          "matrix",
          [](const Weights& self, std::string_view name, const Size& rows, const Size& columns) {
            return self.matrix(name, share_of(rows), share_of(columns));
          },
          "name"_a, "rows"_a, "columns"_a, WithoutGil(),
          "For `fast.linear`: in the dtype that the device keeps weights in, maybe quantized.")
      .def(
          "experts",
          [](const Weights& self, std::string_view name, std::int64_t count, const Size& rows,
             const Size& columns) {
            return self.experts(name, count, share_of(rows), share_of(columns));
          },
          "name"_a, "count"_a, "rows"_a, "columns"_a, WithoutGil(),
          "[count, rows, columns], packed. It is stored as `name`, or as \"0.name\", \"1.name\"...")
      .def("parameters", &Weights::parameters, WithoutGil(),
           "The trainable tensors that have been handed out.")
      .def("named_parameters", &Weights::named_parameters, WithoutGil(),
           "The same, by their whole paths.");
}

Span span_named(std::string_view name) {
  if (name == "tokens") return Span::tokens;
  if (name == "source") return Span::source;
  fail("pages: over must be \"tokens\" or \"source\", but is {}", quote(name));
}

void bind_declarations(nb::class_<Weights>& weights) {
  weights
      .def(
          "pages",
          [](const Weights& self, const Sizes& row, std::optional<DType> dtype, std::int64_t window,
             std::string_view over) {
            return self.pages({Shape(row), dtype, window, span_named(over)});
          },
          "row"_a, nb::kw_only(), "dtype"_a = nb::none(), "window"_a = 0, "over"_a = "tokens",
          WithoutGil(),
          "Declares a paged cache, with a `row` for each of a sequence's \"tokens\", or for each "
          "position of its \"source\". Pages behind a `window` are freed.")
      .def(
          "state",
          [](const Weights& self, const Sizes& shape, DType dtype) {
            return self.state(Shape(shape), dtype);
          },
          "shape"_a, "dtype"_a = DType::f32, WithoutGil(),
          "Declares recurrent state: a tensor for each sequence.");
}

}  // namespace

void bind_weights(nb::module_& m) {
  bind_share(m);
  bind_stored_tensor(m);
  nb::class_<Weights> weights(
      m, "Weights",
      "Hands layers their tensors, found by path, checked and placed on a device, and takes note "
      "of the state that they need. `weights / \"mlp\"` is the same set one level down.");
  bind_opening(weights);
  bind_tensors_of(weights);
  bind_declarations(weights);
  using Edit = std::function<StoredTensors(StoredTensors)>;
  weights
      .def(
          "__truediv__", [](const Weights& self, std::string_view name) { return self / name; },
          nb::is_operator())
      .def(
          "__truediv__", [](const Weights& self, std::int64_t index) { return self / index; },
          nb::is_operator())
      .def_prop_ro("device", &Weights::device)
      .def_prop_ro("dtype", &Weights::dtype, "Of the activations.")
      .def_prop_ro("_prefix", [](const Weights& self) { return WeightsImpl::of(self).prefix; })
      .def("__contains__", &Weights::stores, "name"_a)
      .def("stores", &Weights::stores, "name"_a, "As `in`. Random weights store nothing.")
      .def("share", &Weights::share, "whole"_a, "unit"_a = 1,
           "This rank's part of a dimension, cut at multiples of `unit`.")
      .def(
          "adapted",
          [](const Weights& self, const Edit& edit) {
            return self.adapted([&](StoredTensors& tensors) { tensors = edit(tensors); });
          },
          "edit"_a,
          "These weights with the tensors that `edit` returns. It is given the stored ones, by "
          "their whole paths. Random weights have none, and stay as they are.")
      .def("with_wide_range", &Weights::with_wide_range,
           "For a model whose activations outgrow float16, which is then never the default.");
}

}  // namespace wick::python
