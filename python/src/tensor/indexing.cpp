#include "binding.h"
#include "core/backend.h"
#include "core/fail.h"
#include "core/layout.h"
#include "core/tape.h"
#include "ops/arguments.h"
#include "tensor/subscript.h"

// x[key] and x[key] = value.
namespace wick::python {
namespace {

/// The places that several index tensors pick, as one index into a line whose steps along their
/// dimensions are `steps`. Where any of them is out of range, it is -1.
Tensor merged_index(const Selection& selection, const Shape& steps) {
  const Device device = selection.view.device();
  Tensor merged;
  Tensor is_outside;
  for (int i = 0; i < steps.rank(); ++i) {
    const std::int64_t size = selection.view.size(selection.first + i);
    const Tensor given = selection.indices[i].to(DType::i64);
    const Tensor outside = lt(given, -size) | ge(given, size);
    if (given.device().is_cpu() && any(outside).item<bool>()) {
      const auto highest = amax(given).item<std::int64_t>();
      fail("index: {} is out of range for a dimension of size {}",
           highest >= size ? highest : amin(given).item<std::int64_t>(), size);
    }
    const Tensor part = (where(lt(given, 0), given + size, given) * steps[i]).to(device);
    merged = merged.defined() ? merged + part : part;
    if (!given.device().is_cpu())
      is_outside = is_outside.defined() ? is_outside | outside : outside;
  }
  return is_outside.defined() ? where(is_outside, -1, merged) : merged;
}

Shape picked_part(const Selection& selection, const Shape& values) {
  return Shape(std::span(values.begin() + selection.first, selection.indices.size()));
}

/// `values`, with those of the picked dimensions replaced.
Shape with_picked(const Selection& selection, Shape values, const Shape& replacement) {
  for (std::size_t i = 0; i < selection.indices.size(); ++i) values.erase(selection.first);
  for (int i = 0; i < replacement.rank(); ++i) values.insert(selection.first + i, replacement[i]);
  return values;
}

Tensor read_selection(const Selection& selection) {
  const Tensor& view = selection.view;
  if (selection.indices.empty()) return view;
  const Shape sizes = picked_part(selection, view.shape());
  const Tensor index = merged_index(selection, contiguous_strides(sizes));
  const Tensor lines = view.flatten(selection.first, selection.first + sizes.rank() - 1);
  return index_select(lines, selection.first, index.flatten())
      .view(with_picked(selection, view.shape(), index.shape()));
}

/// As in PyTorch, a value may have more dimensions than its place, if they lead and have size 1.
Tensor fitted(const Value& value, const Shape& shape, const Tensor& target) {
  if (!value.tensor.defined()) {
    return full({}, value.number, target.dtype(), target.device()).expand(shape);
  }
  Tensor x = value.tensor;
  while (x.dim() > shape.rank() && x.size(0) == 1) x = x.squeeze(0);
  Argument("setitem", "the value", x, Accepts::all).broadcasts_to(shape);
  return (may_overlap(x, target) ? x.clone() : x)
      .to(target.device())
      .to(target.dtype())
      .expand(shape);
}

void write_selection(const Selection& selection, const Value& value) {
  const Tensor& view = selection.view;
  if (selection.indices.empty()) return view.copy_(fitted(value, view.shape(), view));
  Argument("setitem", "the target", view).writable();
  // The picked dimensions become one line through memory, whatever their strides are.
  const Shape sizes = picked_part(selection, view.shape());
  const Shape steps = picked_part(selection, view.strides());
  const Tensor index = merged_index(selection, steps);
  const Tensor values = fitted(value, with_picked(selection, view.shape(), index.shape()), view);
  if (values.numel() == 0 || view.numel() == 0) return;
  std::int64_t length = 1;
  for (int i = 0; i < sizes.rank(); ++i) length += (sizes[i] - 1) * steps[i];
  const Tensor table = as_strided(view, with_picked(selection, view.shape(), {length}),
                                  with_picked(selection, view.strides(), {1}));
  const Shape shape = with_picked(selection, view.shape(), {index.numel()});
  Tensor places = index.flatten();
  while (places.dim() < shape.rank() - selection.first) places = places.unsqueeze(-1);
  Backend::of(view).scatter({table, selection.first, places.expand(shape), values.reshape(shape)},
                            false);
}

/// Whether the key is a mask of all elements, which can be filled without waiting for the device.
bool is_whole_mask(const Tensor& x, const Subscript& key) {
  const Tensor* mask = key.size() == 1 ? std::get_if<Tensor>(key.data()) : nullptr;
  return mask != nullptr && mask->dtype() == DType::boolean && mask->shape() == x.shape();
}

}  // namespace

void bind_indexing(nb::module_& m) {
  Ops ops(m);
  ops.tensor().def(
      "__getitem__",
      [](const Tensor& x, nb::handle key) {
        const Subscript subscript = parse_subscript(key);
        const GilRelease released;
        return read_selection(select_by(x, subscript));
      },
      "key"_a.none());
  ops.tensor().def(
      "__setitem__",
      [](const Tensor& x, nb::handle key, nb::handle given) {
        const Subscript subscript = parse_subscript(key);
        Value value;
        if (!nb::try_cast(given, value)) value.tensor = tensor_from(given, x.dtype());
        const GilRelease released;
        if (is_recorded(x, value.tensor)) {
          fail(
              "setitem: the tensor or the value requires a gradient, and changes in place are not "
              "recorded; use no_grad, or an op that makes a new tensor, such as where, cat or "
              "scatter");
        }
        if (!value.tensor.defined() && is_whole_mask(x, subscript)) {
          return x.copy_(
              masked_fill(x, std::get<Tensor>(subscript[0]).to(x.device()), value.number));
        }
        write_selection(select_by(x, subscript), value);
      },
      "key"_a.none(), "value"_a);
}

}  // namespace wick::python
