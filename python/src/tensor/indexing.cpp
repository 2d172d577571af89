#include "binding.h"
#include "core/backend.h"
#include "core/change.h"
#include "core/fail.h"
#include "core/layout.h"
#include "ops/arguments.h"
#include "ops/in_place.h"
#include "tensor/subscript.h"

// x[key] and x[key] = value.
namespace wick::python {
namespace {

/// The places that several index tensors pick, as one index into a line whose steps along their
/// dimensions are `steps`. Where any of them is out of range, it is -1.
Tensor merged_index(const Selection& selection, const Shape& steps) {
  const Device device = selection.view.device();
  Tensor merged;
  Tensor is_inside;
  for (int i = 0; i < steps.rank(); ++i) {
    const std::int64_t size = selection.view.size(selection.first + i);
    const Tensor given = selection.indices[i].to(DType::i64);
    const Tensor place = where(lt(given, 0) & ge(given, -size), given + size, given);
    if (!given.device().is_cpu()) {
      // The device reports what is out of range, and reads false for it.
      const Tensor line = full({}, true, DType::boolean, device).expand({size});
      const Tensor inside = gather(line, 0, place.flatten()).view(place.shape());
      is_inside = is_inside.defined() ? is_inside & inside : inside;
    } else if (place.numel() > 0) {
      for (const Tensor& extreme : {amax(place), amin(place)}) {
        if (const auto pick = extreme.item<std::int64_t>(); pick < 0 || pick >= size) {
          fail("index: {} is out of range for a dimension of size {}", pick, size);
        }
      }
    }
    const Tensor part = (place * steps[i]).to(device);
    merged = merged.defined() ? merged + part : part;
  }
  return is_inside.defined() ? where(is_inside, merged, -1) : merged;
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

/// As in PyTorch, an assigned number that is too large for 16 bits becomes infinite.
Tensor element_of(Scalar number, const Tensor& target) {
  const DType dtype = target.dtype();
  return full({}, number, fits_f32(dtype) ? DType::f32 : dtype, target.device()).to(dtype);
}

/// As in PyTorch, a value may have more dimensions than its place, if they lead and have size 1.
Tensor fitted(const Value& value, const Shape& shape, const Tensor& target) {
  if (!value.tensor.defined()) return element_of(value.number, target).expand(shape);
  Tensor x = value.tensor;
  while (x.dim() > shape.rank() && x.size(0) == 1) x = x.squeeze(0);
  Argument("setitem", "the value", x, Accepts::all).broadcasts_to(shape);
  return (may_overlap(x, target) ? x.clone() : x)
      .to(target.device())
      .to(target.dtype())
      .expand(shape);
}

/// Unrecorded. `index` is merged along the view's own strides, and `values` have the picks' shape.
void scatter_selection(const Selection& selection, const Tensor& index, const Tensor& values) {
  const Tensor& view = selection.view;
  if (values.numel() == 0 || view.numel() == 0) return;
  // The picked dimensions become one line through memory, whatever their strides are.
  const Shape sizes = picked_part(selection, view.shape());
  const Shape steps = picked_part(selection, view.strides());
  std::int64_t length = 1;
  for (int i = 0; i < sizes.rank(); ++i) length += (sizes[i] - 1) * steps[i];
  const Tensor table = as_strided(view, with_picked(selection, view.shape(), {length}),
                                  with_picked(selection, view.strides(), {1}));
  const Shape shape = with_picked(selection, view.shape(), {index.numel()});
  Tensor places = index.flatten();
  while (places.dim() < shape.rank() - selection.first) places = places.unsqueeze(-1);
  Backend::of(view).scatter({table, selection.first, places.expand(shape), values.reshape(shape)});
}

/// Whether writing one to the other would change nothing, as at the end of `x[i] += y`.
bool is_same_view(const Tensor& a, const Tensor& b) {
  if (!a.defined()) return false;
  const auto base_of = [](const Tensor& x) { return TensorImpl::of(x).base(); };
  return a.data() == b.data() && a.shape() == b.shape() && a.strides() == b.strides() &&
         base_of(a).defined() && TensorImpl::is_same(base_of(a), base_of(b)) &&
         a.requires_grad() == b.requires_grad();
}

void write_selection(const Selection& selection, const Value& value) {
  const Tensor& view = selection.view;
  if (selection.indices.empty()) {
    if (is_same_view(value.tensor, view)) return;
    return overwrite("setitem", view, fitted(value, view.shape(), view));
  }
  const Tensor index = merged_index(selection, picked_part(selection, view.strides()));
  const Tensor values = fitted(value, with_picked(selection, view.shape(), index.shape()), view);
  Change change("setitem", view, values);
  Argument("setitem", "the target", view).writable();
  if (change) {
    const auto same_places =
        [first = selection.first,
         saved = std::vector<Saved>(selection.indices.begin(), selection.indices.end())](Tensor x) {
          Selection places{std::move(x), first};
          for (const Saved& each : saved) places.indices.push_back(*each);
          return places;
        };
    change.on(values, [same_places](const Tensor& g) { return read_selection(same_places(g)); });
    change.on(view, [same_places](const Tensor& g) {
      Selection rest = same_places(g.clone());
      write_selection(rest, {.number = 0});
      return std::move(rest.view);
    });
  }
  scatter_selection(selection, index, values);
  change.commit();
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
        if (!value.tensor.defined() && is_whole_mask(x, subscript)) {
          const Tensor mask = std::get<Tensor>(subscript[0]).to(x.device());
          return overwrite("setitem", x, where(mask, element_of(value.number, x), x));
        }
        write_selection(select_by(x, subscript), value);
      },
      "key"_a.none(), "value"_a);
}

}  // namespace wick::python
