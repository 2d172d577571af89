#include "ops/indexing.h"

#include "core/backend.h"
#include "core/fail.h"
#include "core/layout.h"
#include "core/tape.h"
#include "ops/arguments.h"
#include "ops/column_order.h"
#include "ops/dequantize.h"
#include "ops/fused.h"
#include "ops/promotion.h"

namespace wick {
namespace {

/// Ops that index along a dimension take a zero-dimensional tensor for a line of one element.
Tensor as_line(const Tensor& x) { return x.dim() == 0 ? x.unsqueeze(0) : x; }

void check_not_empty(std::string_view op, const Tensor& x, int dim) {
  if (x.numel() > 0) return;
  fail("{}: cannot select from the empty dimension {} of {}", op, dim, x.shape());
}

/// Writes or adds `values` to `table`, in place and unrecorded. `index` has their shape.
void scatter_into(const Tensor& table, int dim, const Tensor& index, const Tensor& values,
                  bool add) {
  if (index.numel() == 0) return;
  const DType dtype = table.dtype();
  const DType total = !add ? dtype : is_floating_point(dtype) ? wide_dtype(dtype) : DType::i64;
  const Tensor totals = table.to(total);
  Backend::of(table).scatter({totals, dim, index, values.to(total), add});
  if (total != dtype) table.copy_(totals);
}

/// Adds slice i of `slices` to slice index[i] of `table`.
void add_slices(const Tensor& table, int dim, const Tensor& index, const Tensor& slices) {
  const Tensor lines = fold_around(table, dim);
  const Shape shape = {lines.size(0), index.numel(), lines.size(2)};
  const Tensor places = index.to(DType::i64).reshape({index.numel(), 1}).expand(shape);
  scatter_into(lines, 1, places, slices.reshape(shape), /*add=*/true);
}

/// Selects along `dim` of x, into a new tensor of the given shape and dtype.
Tensor select_slices(std::string_view op, const Tensor& x, int dim, const Tensor& index,
                     const Shape& shape, DType dtype) {
  Recording step(op, x);
  step.into(x, index, [dim](const Tensor& g, const Tensor& total, const Tensor& saved) {
    add_slices(total, dim, saved, g);
  });
  const Tensor out = Tensor::empty(shape, dtype, x.device());
  if (out.numel() == 0) return step.result(out);
  check_not_empty(op, x, dim);
  const Tensor indices = index.contiguous().reshape({index.numel()});
  if (is_quantized(x.dtype()) && !Backend::of(x).supports(x.dtype())) {
    const Tensor bytes = index_select(reinterpret(x, DType::u8), 0, indices);
    out.copy_(composed::dequantize(reinterpret(bytes, x.dtype())).view(shape));
  } else if (is_quantized(x.dtype()) || is_packed(x)) {
    Backend::of(x).index_select({fast::pack(x, x.device()), indices, out.view({1, -1, x.size(1)})});
  } else {
    const Tensor source = fold_around(x, dim);
    Backend::of(x).index_select({source, indices, out.view({source.size(0), -1, source.size(2)})});
  }
  return step.result(out);
}

/// For an op with a list of indices. Returns the shape of the slices that they name.
Shape checked_slices(Arguments& check, const Tensor& x, int d, const Tensor& index) {
  const Argument indices = check("index", index).dtype_in({DType::i32, DType::i64});
  if (index.dim() > 0) indices.shape({x.dim() == 0 ? 1 : kAnySize}, "[indices]");
  Shape shape = x.shape();
  if (x.dim() > 0) shape[d] = index.numel();
  return shape;
}

/// The corner of x that `index` covers, in every dimension but `spared`.
Tensor covered_by(Arguments& check, std::string_view name, const Tensor& x, const Tensor& index,
                  int spared = -1) {
  Tensor corner = as_line(x);
  const Tensor places = as_line(index);
  // As in PyTorch, an empty index fits anything.
  if (places.numel() == 0) return corner.flatten().narrow(0, 0, 0).view(places.shape());
  for (int d = 0; d < places.dim(); ++d) {
    if (places.dim() != corner.dim() || (d != spared && places.size(d) > corner.size(d))) {
      check("index", index)
          .reject(fmt::format("have the rank of {}, and fit into its {}", name, x.shape()),
                  fmt::format("is {}", index.shape()));
    }
    if (d != spared && places.size(d) < corner.size(d))
      corner = corner.narrow(d, 0, places.size(d));
  }
  return corner;
}

/// For an op with an index for each element. Returns it as kernels take it.
Tensor checked_places(Arguments& check, const Tensor& x, int d, const Tensor& index) {
  check("index", index).dtype_in({DType::i32, DType::i64});
  covered_by(check, "x", x.detach(), index, d);
  if (index.numel() > 0) check_not_empty(check.op(), x, d);
  return as_line(index).to(DType::i64);
}

Tensor scattered(std::string_view op, const Tensor& x, int dim, const Tensor& index,
                 const Operand& source, bool add) {
  Arguments check(op);
  check("x", x);
  const int d = wrap_dim_of(op, x, dim);
  const Tensor places = checked_places(check, x, d, index);
  if (source.tensor() != nullptr) check("source", *source.tensor()).dtype(x.dtype());
  const Tensor values =
      source.tensor() != nullptr
          ? covered_by(check, "source", *source.tensor(), index)
          : full({}, source.number(), x.dtype(), x.device()).expand(places.shape());
  Recording step(op, x, values);
  if (step) {
    const Saved saved(places);
    step.on(x, [=](const Tensor& g) { return add ? g : scatter(g, d, *saved, 0); });
    step.on(values, [=](const Tensor& g) { return gather(g, d, *saved); });
  }
  const Tensor out = x.clone();
  scatter_into(as_line(out), d, places, values, add);
  return step.result(out);
}

}  // namespace

Tensor index_select(const Tensor& x, int dim, const Tensor& index) {
  Arguments check("index_select");
  check("x", x);
  const int d = wrap_dim_of(check.op(), x, dim);
  return select_slices(check.op(), x, d, index, checked_slices(check, x, d, index), x.dtype());
}

Tensor index_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
  Arguments check("index_add");
  check("x", x);
  const int d = wrap_dim_of(check.op(), x, dim);
  const Shape shape = checked_slices(check, x, d, index);
  check("source", source).dtype(x.dtype()).shape(shape, "x's shape, with a slice for each index");
  if (source.numel() > 0) check_not_empty(check.op(), x, d);
  Recording step(check.op(), x, source);
  if (step) {
    step.pass_to(x);
    step.on(source,
            [d, index = Saved(index)](const Tensor& g) { return index_select(g, d, *index); });
  }
  const Tensor out = x.clone();
  add_slices(out, d, index, source);
  return step.result(out);
}

Tensor gather(const Tensor& x, int dim, const Tensor& index) {
  Arguments check("gather");
  check("x", x);
  const int d = wrap_dim_of(check.op(), x, dim);
  const Tensor places = checked_places(check, x, d, index);
  Recording step(check.op(), x);
  step.into(x, places, [d](const Tensor& g, const Tensor& total, const Tensor& saved) {
    scatter_into(as_line(total), d, saved, as_line(g), /*add=*/true);
  });
  const Tensor out = Tensor::empty(index.shape(), x.dtype(), x.device());
  if (out.numel() > 0) Backend::of(x).gather({as_line(x), d, places, as_line(out)});
  return step.result(out);
}

Tensor scatter(const Tensor& x, int dim, const Tensor& index, const Operand& source) {
  return scattered("scatter", x, dim, index, source, /*add=*/false);
}

Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
  return scattered("scatter_add", x, dim, index, source, /*add=*/true);
}

// `scatter` skips nothing, so a value without a row repeats the write of one that has one; and if
// none has, all write back what a row holds.
void store_rows(const Tensor& values, const Tensor& rows, const Tensor& table) {
  if (values.numel() == 0 || table.numel() == 0) return;
  const Tensor places = clamp(rows.to(DType::i64), 0, table.size(0) - 1);
  const Tensor has_row = eq(places, rows);
  const Tensor writers =
      where(has_row, arange(rows.size(0), DType::i64, rows.device()), argmax(has_row, 0));
  const Tensor written = index_select(places, 0, writers);
  const Tensor stored =
      where(any(has_row), index_select(values, 0, writers), index_select(table, 0, written));
  scatter_into(table, 0, along_first(written, values.shape()), stored, /*add=*/false);
}

Tensor leading(Tensor x, int rank) {
  while (x.dim() < rank) x = x.unsqueeze(-1);
  return x;
}

Tensor along_first(const Tensor& index, const Shape& shape) {
  return leading(index, shape.rank()).expand(shape);
}

Tensor one_hot(const Tensor& index, std::int64_t classes) {
  Argument("one_hot", "index", index).dtype_in({DType::i32, DType::i64});
  if (classes < 1) fail("one_hot: classes must be positive, but is {}", classes);
  Shape shape = index.shape();
  shape.push_back(classes);
  return scatter(zeros(shape, DType::i64, index.device()), -1, index.unsqueeze(-1), 1);
}

Tensor nonzero(const Tensor& x) {
  const Argument defined("nonzero", "x", x);
  const std::vector<std::uint8_t> flags = x.to(DType::boolean).to_vector<std::uint8_t>();
  const Shape strides = contiguous_strides(x.shape());
  std::vector<std::int64_t> places;
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < std::ssize(flags); ++i) {
    if (flags[i] == 0) continue;
    ++count;
    for (int d = 0; d < strides.rank(); ++d) places.push_back(i / strides[d] % x.shape()[d]);
  }
  return Tensor::from(places, {count, x.dim()}, x.device());
}

Tensor fast::embedding(const Tensor& table, const Tensor& ids, DType dtype) {
  Arguments check("embedding");
  const Argument rows = check("table", table, Accepts::quantized);
  rows.shape({kAnySize, kAnySize}, "[vocabulary, width]");
  check("ids", ids).dtype_in({DType::i32, DType::i64});
  if (dtype != DType::f64 || table.dtype() != dtype) {
    rows.parameter_for(DType::f32);
    if (!fits_f32(dtype)) fail("embedding: dtype must be f32, f16 or bf16, but is {}", dtype);
  }
  if (const ColumnOrder* order = ColumnOrder::of(table))
    return index_select(embedding(order->packed, ids, dtype), -1, sort(order->sources).indices);
  Shape shape = ids.shape();
  shape.push_back(table.size(1));
  return select_slices(check.op(), table, 0, ids, shape, dtype);
}

Tensor embedding(const Tensor& ids, const Tensor& weight) {
  const Argument defined("embedding", "weight", weight, Accepts::quantized);
  return fast::embedding(weight, ids, as_float(weight.dtype()));
}

}  // namespace wick
