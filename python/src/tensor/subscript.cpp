#include "tensor/subscript.h"

#include <algorithm>

#include "core/fail.h"
#include "core/layout.h"

namespace wick::python {
namespace {

[[noreturn]] void reject_index(const std::string& reason) {
  throw nb::index_error(("index: " + reason).c_str());
}

bool is_sequence(nb::handle x) {
  return PySequence_Check(x.ptr()) != 0 && !nb::isinstance<nb::str>(x);
}

/// As in PyTorch, a short list stands for a tuple if it holds anything but numbers.
bool has_several_entries(nb::handle key) {
  constexpr std::size_t kShortList = 32;
  if (nb::isinstance<nb::tuple>(key)) return true;
  if (!nb::isinstance<nb::list>(key) || nb::len(key) >= kShortList) return false;
  for (const nb::handle entry : key) {
    if (entry.is_none() || entry.ptr() == Py_Ellipsis || PySlice_Check(entry.ptr()) ||
        nb::isinstance<Tensor>(entry) || is_sequence(entry)) {
      return true;
    }
  }
  return false;
}

Subscript::value_type parse_entry(nb::handle entry) {
  PyObject* const object = entry.ptr();
  if (entry.is_none()) return NewAxis{};
  if (object == Py_Ellipsis) return Ellipsis{};
  if (PySlice_Check(object)) {
    Py_ssize_t start = 0, stop = 0, step = 0;
    if (PySlice_Unpack(object, &start, &stop, &step) != 0) throw nb::python_error();
    if (step < 0) throw nb::value_error("index: the step must be positive; use flip");
    return Slice{start, stop, step};
  }
  if (nb::isinstance<Tensor>(entry)) return nb::cast<const Tensor&>(entry);
  if (PyBool_Check(object)) return full({}, object == Py_True, DType::boolean);
  if (is_sequence(entry)) {
    const Tensor listed = is_array(entry) ? array_operand(entry) : tensor_from(entry);
    return listed.numel() == 0 && listed.dtype() != DType::boolean ? listed.to(DType::i64) : listed;
  }
  if (PyIndex_Check(object) == 0) {
    reject_index(
        fmt::format("expected an integer, a slice, None, ..., a tensor or a list, but got {}",
                    nb::inst_name(entry).c_str()));
  }
  const std::int64_t index = PyNumber_AsSsize_t(object, PyExc_IndexError);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return index;
}

bool is_mask(const Tensor& x) { return x.dtype() == DType::boolean || x.dtype() == DType::u8; }

/// How many dimensions of the tensor the entries name.
int named_dims(const Subscript& subscript) {
  int count = 0;
  for (const auto& entry : subscript) {
    if (const auto* tensor = std::get_if<Tensor>(&entry)) {
      count += is_mask(*tensor) ? tensor->dim() : 1;
    } else if (std::holds_alternative<std::int64_t>(entry) ||
               std::holds_alternative<Slice>(entry)) {
      ++count;
    }
  }
  return count;
}

/// Applies the entries from left to right.
class Selector {
 public:
  Selector(Tensor x, int unnamed) : view_(std::move(x)), unnamed_(unnamed) {}

  void operator()(std::int64_t index) { view_ = view_.select(dim_, index); }
  void operator()(const Slice& slice) {
    view_ = view_.slice(dim_++, slice.start, slice.stop, slice.step);
  }
  void operator()(NewAxis /*entry*/) { view_ = view_.unsqueeze(dim_++); }
  void operator()(Ellipsis /*entry*/) { dim_ += std::exchange(unnamed_, 0); }

  void operator()(const Tensor& index) {
    if (is_mask(index)) return add_mask(index);
    if (index.dtype() != DType::i64 && index.dtype() != DType::i32) {
      reject_index(fmt::format("a tensor must hold integers or bools, but is {}", index.dtype()));
    }
    index.dim() == 0 ? (*this)(index.item<std::int64_t>()) : add_index(index);
  }

  /// Picked dimensions that are not neighbours move to the front.
  Selection finish() const {
    if (indices_.empty()) return {view_};
    if (picked_[picked_.rank() - 1] - picked_[0] + 1 == picked_.rank()) {
      return {view_, static_cast<int>(picked_[0]), indices_};
    }
    Shape order = picked_;
    for (int d = 0; d < view_.dim(); ++d) {
      if (std::ranges::find(picked_, d) == picked_.end()) order.push_back(d);
    }
    return {view_.permute(order), 0, indices_};
  }

 private:
  void add_index(const Tensor& index) {
    try {
      index_shape_ = broadcast_shapes("index", index_shape_, index.shape());
    } catch (const Error& error) {
      throw nb::index_error(error.what());
    }
    picked_.push_back(dim_++);
    indices_.push_back(index.device().is_cpu() ? index : index.to(view_.device()));
  }

  void add_mask(const Tensor& mask) {
    if (mask.dim() == 0) {
      view_ = view_.unsqueeze(dim_);
      return add_mask(mask.unsqueeze(0));
    }
    const Shape covered(std::span(view_.shape().begin() + dim_, mask.dim()));
    if (mask.shape() != covered) {
      reject_index(fmt::format("a mask of {} does not match the sizes {}", mask.shape(), covered));
    }
    for (const Tensor& column : unbind(nonzero(mask), 1)) add_index(column);
  }

  Tensor view_;
  int unnamed_;
  int dim_ = 0;
  Shape picked_;
  Tensors indices_;
  Shape index_shape_;
};

}  // namespace

Tensor tensor_from(nb::handle data, std::optional<DType> dtype) {
  return nb::cast<const Tensor&>(call_python("wick", "tensor", data, dtype));
}

Subscript parse_subscript(nb::handle key) {
  if (!has_several_entries(key)) return {parse_entry(key)};
  Subscript subscript;
  for (const nb::handle entry : nb::tuple(key)) subscript.push_back(parse_entry(entry));
  return subscript;
}

Selection select_by(const Tensor& x, const Subscript& subscript) {
  const int named = named_dims(subscript);
  if (named > x.dim())
    reject_index(fmt::format("{} indices are too many for {}", named, x.shape()));
  const auto is_ellipsis = [](const auto& entry) {
    return std::holds_alternative<Ellipsis>(entry);
  };
  if (std::ranges::count_if(subscript, is_ellipsis) > 1) reject_index("... may appear only once");
  // A view even if nothing is selected, so that the result is a tensor of its own.
  const bool selects = std::ranges::find_if_not(subscript, is_ellipsis) != subscript.end();
  Selector selector(selects || is_quantized(x.dtype()) ? x : x.expand(x.shape()), x.dim() - named);
  for (const auto& entry : subscript) std::visit(selector, entry);
  return selector.finish();
}

}  // namespace wick::python
