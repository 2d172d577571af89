#include <nanobind/stl/pair.h>

#include "binding.h"
#include "core/fail.h"
#include "ops/arguments.h"
#include "ops/float_format.h"
#include "ops/promotion.h"
#include "wick/random.h"

// wick/_creation.py gives these PyTorch's arguments and defaults.
namespace wick::python {
namespace {

template <Tensor (*kMake)(const Shape&, DType, Device)>
Tensor make_with_sizes(const Sizes& sizes, DType dtype, const DeviceChoice& device) {
  return kMake(Shape(sizes), dtype, device_of(device));
}

/// Finds one sample of each type that nested lists and tuples hold.
void sample_types(nb::handle data, std::vector<nb::object>& samples, int depth) {
  const bool nests = PyList_Check(data.ptr()) || PyTuple_Check(data.ptr());
  if (nests && depth < Shape::kMaxRank) {
    for (const nb::handle item : data) sample_types(item, samples, depth + 1);
    return;
  }
  if (nests) fail("tensor: lists may nest {} deep, but go deeper", Shape::kMaxRank);
  const auto is_alike = [&](nb::handle sample) { return sample.type().is(data.type()); };
  if (std::ranges::none_of(samples, is_alike)) samples.push_back(nb::borrow(data));
}

void bind_conversion(nb::module_& m) {
  m.def(
      "_sample_types",
      [](nb::handle data) {
        std::vector<nb::object> samples;
        sample_types(data, samples, 0);
        return samples;
      },
      "data"_a.none());
  m.def("_promote_types", &promote);
}

void bind_random(nb::module_& m) {
  m.def("manual_seed", &manual_seed, "seed"_a);
  m.def("get_rng_state", [] {
    const RandomState state = get_rng_state();
    return std::pair(state.seed, state.draws);
  });
  m.def(
      "set_rng_state",
      [](std::pair<std::uint64_t, std::uint64_t> state) {
        set_rng_state({state.first, state.second});
      },
      "new_state"_a);
  m.def("_rand", &make_with_sizes<rand>, WithoutGil());
  m.def("_randn", &make_with_sizes<randn>, WithoutGil());
  m.def(
      "_randint",
      [](std::int64_t low, std::int64_t high, const Sizes& sizes, DType dtype,
         const DeviceChoice& device) {
        return randint(low, high, Shape(sizes), dtype, device_of(device));
      },
      WithoutGil());
  m.def(
      "_randperm",
      [](std::int64_t count, DType dtype, const DeviceChoice& device) {
        const std::int64_t last = std::max<std::int64_t>(count, 1) - 1;
        checked_element("randperm", last, dtype);
        if (is_floating_point(dtype) && last > std::int64_t{1} << FloatFormat::of(dtype).digits) {
          fail("randperm: {} cannot tell {} integers apart", dtype, count);
        }
        return randperm(count, device_of(device)).to(dtype);
      },
      WithoutGil());
  Ops(m).def("multinomial", &multinomial, "num_samples"_a, "replacement"_a = false);
}

}  // namespace

void bind_creation(nb::module_& m) {
  m.def("_empty", &make_with_sizes<Tensor::empty>, WithoutGil());
  m.def(
      "_full",
      [](const Sizes& sizes, Scalar value, DType dtype, const DeviceChoice& device) {
        return full(Shape(sizes), value, dtype, device_of(device));
      },
      WithoutGil());
  m.def(
      "_arange",
      [](Scalar start, Scalar end, Scalar step, std::optional<DType> dtype,
         const DeviceChoice& device) { return arange(start, end, step, dtype, device_of(device)); },
      WithoutGil());
  m.def(
      "_linspace",
      [](double start, double end, std::int64_t steps, DType dtype, const DeviceChoice& device) {
        return linspace(start, end, steps, dtype, device_of(device));
      },
      WithoutGil());
  Ops ops(m);
  ops.tensor().def(
      "new_zeros",
      [](const Tensor& x, const nb::args& size) {
        return zeros(shape_of(size), x.dtype(), x.device());
      },
      "size"_a);
  ops.tensor().def(
      "new_ones",
      [](const Tensor& x, const nb::args& size) {
        return ones(shape_of(size), x.dtype(), x.device());
      },
      "size"_a);
  ops.method(
      "new_full",
      +[](const Tensor& x, const Sizes& size, Scalar value) {
        return full(Shape(size), value, x.dtype(), x.device());
      },
      "size"_a, "fill_value"_a);
  bind_conversion(m);
  bind_random(m);
}

}  // namespace wick::python
