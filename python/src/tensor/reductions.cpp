#include "binding.h"

namespace wick::python {
namespace {

/// A `dim=` argument: None for all, one, or several.
using DimChoice = std::optional<std::variant<int, Sizes>>;
using Reduce = Tensor (*)(const Tensor&, const Dims&, bool);
using OptionalDType = std::optional<DType>;

Dims dims_of(const DimChoice& dim) {
  if (!dim) return {};
  const int* one = std::get_if<int>(&*dim);
  return one != nullptr ? Dims(*one) : Dims(Shape(std::get<Sizes>(*dim)));
}

Tensor in_dtype(const Tensor& x, OptionalDType dtype) { return dtype ? x.to(*dtype) : x; }

template <Reduce kReduce>
Tensor reduced(const Tensor& x, const DimChoice& dim, bool keepdim) {
  return kReduce(x, dims_of(dim), keepdim);
}

template <Reduce kReduce>
Tensor reduced_in(const Tensor& x, const DimChoice& dim, bool keepdim, OptionalDType dtype) {
  return in_dtype(kReduce(in_dtype(x, dtype), dims_of(dim), keepdim), dtype);
}

template <Tensor (*kSpread)(const Tensor&, const Dims&, bool, double)>
Tensor spread(const Tensor& x, const DimChoice& dim, bool unbiased, bool keepdim,
              std::optional<double> correction) {
  return kSpread(x, dims_of(dim), keepdim, correction.value_or(unbiased ? 1 : 0));
}

template <Tensor (*kSpread)(const Tensor&, const Dims&, bool, double)>
Tensor spread_of_all(const Tensor& x, bool unbiased) {
  return kSpread(x, {}, false, unbiased ? 1 : 0);
}

template <Tensor (*kScan)(const Tensor&, int)>
Tensor along(const Tensor& x, int dim, OptionalDType dtype) {
  return in_dtype(kScan(in_dtype(x, dtype), dim), dtype);
}

/// The p-norm of the elements. Its gradient at 0 is 0.
Tensor vector_norm(const Tensor& x, double p, const DimChoice& dim, bool keepdim) {
  const Dims dims = dims_of(dim);
  if (std::isinf(p)) return p > 0 ? amax(abs(x), dims, keepdim) : amin(abs(x), dims, keepdim);
  if (p == 0) return sum(ne(x, 0), dims, keepdim).to(x.dtype());
  const Tensor wide = size_of(x.dtype()) == 2 ? x.to(DType::f32) : x;
  const Tensor total = sum(p == 2 ? wide * wide : pow(abs(wide), p), dims, keepdim);
  const Tensor is_zero = eq(total, 0);
  const Tensor root = masked_fill(pow(masked_fill(total, is_zero, 1), 1 / p), is_zero, 0);
  return is_floating_point(x.dtype()) ? root.to(x.dtype()) : root;
}

void bind_extremes(Ops& ops) {
  const auto dim = "dim"_a = nb::none();
  const auto keepdim = "keepdim"_a = false;
  ops.def("argmax", &argmax, dim, keepdim);
  ops.def("argmin", &argmin, dim, keepdim);
  ops.def("max", +[](const Tensor& x) { return amax(x); });
  ops.def("min", +[](const Tensor& x) { return amin(x); });
  ops.def("max", +[](const Tensor& a, const Tensor& b) { return maximum(a, b); }, "other"_a);
  ops.def("min", +[](const Tensor& a, const Tensor& b) { return minimum(a, b); }, "other"_a);
  ops.def("max", &max, "dim"_a, keepdim);
  ops.def("min", &min, "dim"_a, keepdim);
  // Results are always stable, and sorted.
  ops.def(
      "sort",
      +[](const Tensor& x, int d, bool descending, bool /*stable*/) {
        return sort(x, d, descending);
      },
      "dim"_a = -1, "descending"_a = false, "stable"_a = false);
  ops.def(
      "argsort",
      +[](const Tensor& x, int d, bool descending, bool /*stable*/) {
        return sort(x.detach(), d, descending).indices;
      },
      "dim"_a = -1, "descending"_a = false, "stable"_a = false);
  ops.def(
      "topk",
      +[](const Tensor& x, std::int64_t k, int d, bool largest, bool /*sorted*/) {
        return topk(x, k, d, largest);
      },
      "k"_a, "dim"_a = -1, "largest"_a = true, "sorted"_a = true);
}

}  // namespace

void bind_reductions(nb::module_& m) {
  Ops ops(m);
  const auto dim = "dim"_a = nb::none();
  const auto keepdim = "keepdim"_a = false;
  const auto dtype = "dtype"_a = nb::none();
  ops.def("sum", &reduced_in<sum>, dim, keepdim, dtype);
  ops.def("mean", &reduced_in<mean>, dim, keepdim, dtype);
  ops.def("prod", &reduced_in<prod>, dim, keepdim, dtype);
  ops.def("amax", &reduced<amax>, dim, keepdim);
  ops.def("amin", &reduced<amin>, dim, keepdim);
  ops.def("any", &reduced<any>, dim, keepdim);
  ops.def("all", &reduced<all>, dim, keepdim);
  ops.def("logsumexp", &reduced<logsumexp>, dim, keepdim);
  // First, or the False of `x.var(False)` would be taken for dimension 0.
  ops.def("var", &spread_of_all<var>, "unbiased"_a);
  ops.def("std", &spread_of_all<std_dev>, "unbiased"_a);
  ops.def("var", &spread<var>, dim, "unbiased"_a = true, keepdim, "correction"_a = nb::none());
  ops.def("std", &spread<std_dev>, dim, "unbiased"_a = true, keepdim, "correction"_a = nb::none());
  ops.def("norm", &vector_norm, "p"_a = 2.0, dim, keepdim);
  ops.def("cumsum", &along<cumsum>, "dim"_a, dtype);
  ops.def("softmax", &along<softmax>, "dim"_a, dtype);
  ops.def("log_softmax", &along<log_softmax>, "dim"_a, dtype);
  bind_extremes(ops);
}

}  // namespace wick::python
