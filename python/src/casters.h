#pragma once

#include <nanobind/nanobind.h>

#include "gil.h"
#include "wick/ops.h"

namespace wick::python {

/// A tensor, a NumPy array or a Python number.
struct Value {
  operator Operand() const { return tensor.defined() ? Operand(tensor) : Operand(number); }

  Tensor tensor;
  Scalar number = 0;
  bool is_bool = false;
  bool is_array = false;
};

/// NumPy's scalars are none.
inline bool is_array(nanobind::handle x) {
  return nanobind::hasattr(x, "__len__") && nanobind::hasattr(x, "__array_interface__");
}

/// A copy, since `backward` would not notice a later change to the array.
inline Tensor array_operand(nanobind::handle array) {
  return nanobind::cast<const Tensor&>(call_python("wick._conversion", "operand_from", array));
}

}  // namespace wick::python

namespace nanobind::detail {

/// Takes NumPy's scalars too, but no tensor, whose gradient would be lost.
template <>
struct type_caster<wick::Scalar> {
  using Value = wick::Scalar;
  static constexpr auto Name = const_name("float");
  template <typename T>
  using Cast = Value;
  template <typename T>
  static constexpr bool can_cast() {
    return true;
  }
  explicit operator Value() const { return value; }

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    PyObject* const number = source.ptr();
    if (!PyFloat_Check(number) && !PyLong_Check(number) && hasattr(source, "__len__")) return false;
    value = PyIndex_Check(number) != 0 ? Value(PyLong_AsLongLong(number))
                                       : Value(PyFloat_AsDouble(number));
    if (PyErr_Occurred() == nullptr) return true;
    PyErr_Clear();
    return false;
  }

  static handle from_cpp(Value number, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return number.is_integer() ? PyLong_FromLongLong(number.integer())
                               : PyFloat_FromDouble(number.real());
  }

  Value value = 0;
};

template <>
struct type_caster<wick::python::Value> {
  NB_TYPE_CASTER(wick::python::Value,
                 const_name<wick::Tensor>() + const_name(" | wick._conversion.Array | float"))

  bool from_python(handle source, std::uint32_t flags, cleanup_list* cleanup) noexcept {
    if (isinstance<wick::Tensor>(source)) return try_cast(source, value.tensor, false);
    make_caster<wick::Scalar> number;
    if (!number.from_python(source, flags, cleanup)) return from_array(source);
    value.number = number.value;
    value.is_bool = PyBool_Check(source.ptr());
    return true;
  }

  bool from_array(handle source) noexcept {
    if (!wick::python::is_array(source)) return false;
    try {
      value = {.tensor = wick::python::array_operand(source), .is_array = true};
      return true;
    } catch (const std::exception&) {
      return false;  // It holds no real numbers.
    }
  }
};

/// A result, as a tuple. Arguments are `Sizes`, so that too many get wick's own error.
template <>
struct type_caster<wick::Shape> {
  NB_TYPE_CASTER(wick::Shape, const_name("tuple[int, ...]"))

  static handle from_cpp(const Value& shape, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    object sizes = steal(PyTuple_New(shape.rank()));
    for (int d = 0; sizes && d < shape.rank(); ++d) {
      PyObject* const size = PyLong_FromLongLong(shape[d]);
      if (size == nullptr || PyTuple_SetItem(sizes.ptr(), d, size) != 0) return {};
    }
    return sizes.release();
  }
};

/// A result, as a named tuple.
template <>
struct type_caster<wick::ValuesAndIndices> {
  NB_TYPE_CASTER(wick::ValuesAndIndices, const_name("wick._results.ValuesAndIndices"))

  static handle from_cpp(const Value& result, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    try {
      return wick::python::call_python("wick._results", "ValuesAndIndices",
                                       wick::Tensor(result.values), wick::Tensor(result.indices))
          .release();
    } catch (python_error& error) {
      error.restore();
      return {};
    }
  }
};

}  // namespace nanobind::detail
