#include "binding.h"
#include "core/fail.h"
#include "core/layout.h"
#include "tensor/operands.h"

// Views, joining and splitting, and the ops that take indices.
namespace wick::python {
namespace {

using OneOrMany = std::variant<std::int64_t, Sizes>;
using Pieces = nb::typed<nb::tuple, Tensor, nb::ellipsis>;
using Reshape = Tensor (*)(const Tensor&, const Shape&);

Shape list_of(const OneOrMany& values) {
  const auto* one = std::get_if<std::int64_t>(&values);
  return one != nullptr ? Shape{*one} : Shape(std::get<Sizes>(values));
}

Pieces as_tuple(Tensors tensors) { return nb::tuple(nb::cast(std::move(tensors))); }

Tensor reversed_dims(const Tensor& x) {
  Shape dims;
  for (int d = x.dim() - 1; d >= 0; --d) dims.push_back(d);
  return x.permute(dims);
}

Tensor unflatten(const Tensor& x, int dim, const Sizes& sizes) {
  int at = wrap_dim("unflatten", dim, x.dim());
  Shape shape = x.shape();
  const Shape parts = infer_shape("unflatten", {shape[at]}, Shape(sizes));
  shape.erase(at);
  for (const std::int64_t size : parts) shape.insert(at++, size);
  return x.view(shape);
}

Tensor rolled(const Tensor& x, const OneOrMany& shifts, const std::optional<OneOrMany>& dims) {
  if (!dims) return rolled(x.flatten(), shifts, 0).view(x.shape());
  const Shape amounts = list_of(shifts);
  const Shape axes = list_of(*dims);
  if (amounts.rank() != axes.rank()) fail("roll: shifts {} do not match dims {}", amounts, axes);
  Tensor out = x;
  for (int i = 0; i < axes.rank(); ++i)
    out = roll(out, amounts[i], wrap_dim("roll", axes[i], x.dim()));
  return out;
}

void bind_reshaping(nb::module_& m, Ops& ops) {
  // The method takes its sizes one by one too.
  const auto def = [&](const char* name, const char* argument, Reshape op, const char* function) {
    const auto method = [op](const Tensor& x, const nb::args& sizes) {
      const Shape shape = shape_of(sizes);
      const GilRelease released;
      return op(x, shape);
    };
    ops.tensor().def(name, method, nb::arg(argument));
    if (function == nullptr) return;
    m.def(
        function, [op](const Tensor& x, const Sizes& sizes) { return op(x, Shape(sizes)); },
        "input"_a, nb::arg(argument), WithoutGil());
  };
  def("view", "shape", [](const Tensor& x, const Shape& to) { return x.view(to); }, nullptr);
  def("repeat", "repeats", repeat, nullptr);
  def(
      "reshape", "shape", [](const Tensor& x, const Shape& to) { return x.reshape(to); },
      "reshape");
  def(
      "expand", "size", [](const Tensor& x, const Shape& to) { return x.expand(to); },
      "broadcast_to");
  def("permute", "dims", [](const Tensor& x, const Shape& to) { return x.permute(to); }, "permute");
  def(
      "flip", "dims",
      [](const Tensor& x, const Shape& dims) {
        return dims.rank() == 0 ? x.clone() : flip(x, Dims(dims));
      },
      "flip");
  ops.method(
      "view_as", +[](const Tensor& x, const Tensor& y) { return x.view(y.shape()); }, "other"_a);
  ops.method(
      "expand_as", +[](const Tensor& x, const Tensor& y) { return x.expand(y.shape()); },
      "other"_a);
  ops.def("flatten", &Tensor::flatten, "start_dim"_a = 0, "end_dim"_a = -1);
  ops.def("unflatten", &unflatten, "dim"_a, "sizes"_a);
}

void bind_views(Ops& ops) {
  ops.def("transpose", &Tensor::transpose, "dim0"_a, "dim1"_a);
  ops.def("narrow", &Tensor::narrow, "dim"_a, "start"_a, "length"_a);
  ops.def("select", &Tensor::select, "dim"_a, "index"_a);
  ops.def("unsqueeze", &Tensor::unsqueeze, "dim"_a);
  ops.def(
      "squeeze",
      +[](const Tensor& x, std::optional<int> dim) { return dim ? x.squeeze(*dim) : x.squeeze(); },
      "dim"_a = nb::none());
  ops.def("diagonal", &Tensor::diagonal, "offset"_a = 0, "dim1"_a = 0, "dim2"_a = 1);
  ops.def(
      "t", +[](const Tensor& x) {
        if (x.dim() > 2) fail("t: the tensor must have at most 2 dimensions, but is {}", x.shape());
        return reversed_dims(x);
      });
  ops.tensor().def_prop_ro("T", &reversed_dims);
  ops.tensor().def_prop_ro("mT", +[](const Tensor& x) { return x.transpose(-2, -1); });
}

void bind_pieces(nb::module_& m, Ops& ops) {
  m.def("cat", &cat, "tensors"_a, "dim"_a = 0, WithoutGil());
  m.def("stack", &stack, "tensors"_a, "dim"_a = 0, WithoutGil());
  const auto def = [&](const char* name, auto function, const auto&... names) {
    m.def(name, function, "input"_a, names..., "dim"_a = 0);
    ops.tensor().def(name, function, names..., "dim"_a = 0);
  };
  def(
      "split",
      [](const Tensor& x, const OneOrMany& sizes, int dim) {
        const auto* size = std::get_if<std::int64_t>(&sizes);
        return as_tuple(size ? split(x, *size, dim)
                             : split_with_sizes(x, std::get<Sizes>(sizes), dim));
      },
      "split_size_or_sections"_a);
  def(
      "chunk",
      [](const Tensor& x, std::int64_t chunks, int dim) { return as_tuple(chunk(x, chunks, dim)); },
      "chunks"_a);
  def("unbind", [](const Tensor& x, int dim) { return as_tuple(unbind(x, dim)); });
  ops.tensor().def("__iter__", [](const Tensor& x) -> nb::typed<nb::iterator, Tensor> {
    if (x.dim() == 0) throw nb::type_error("iter: the tensor has no dimension");
    return nb::iter(as_tuple(unbind(x)));
  });
}

void bind_indexed(nb::module_& m, Ops& ops) {
  ops.def("index_select", &index_select, "dim"_a, "index"_a);
  ops.def("gather", &gather, "dim"_a, "index"_a);
  ops.def("index_add", &index_add, "dim"_a, "index"_a, "source"_a);
  ops.def("scatter_add", &scatter_add, "dim"_a, "index"_a, "src"_a);
  for (const char* source : {"src", "value"}) {
    ops.def("scatter", &scattered, "dim"_a, "index"_a, nb::arg(source));
  }
  ops.def("nonzero", &nonzero);
  m.def("_one_hot", &one_hot, WithoutGil());
}

}  // namespace

void bind_rearranging(nb::module_& m) {
  Ops ops(m);
  bind_reshaping(m, ops);
  bind_views(ops);
  bind_pieces(m, ops);
  bind_indexed(m, ops);
  ops.def("roll", &rolled, "shifts"_a, "dims"_a = nb::none());
  ops.def(
      "repeat_interleave",
      +[](const Tensor& x, std::int64_t repeats, std::optional<int> dim) {
        return repeat_interleave(dim ? x : x.flatten(), repeats, dim.value_or(0));
      },
      "repeats"_a, "dim"_a = nb::none());
  ops.def("tril", &tril, "diagonal"_a = 0);
  ops.def("triu", &triu, "diagonal"_a = 0);
}

}  // namespace wick::python
