#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "wick/c_api.h"
#include "wick/tensor.h"

namespace wick::capi {

/// What kernels need of a tensor's strides to take it without a copy.
enum class Layout : std::uint8_t {
  any,
  contiguous,
  /// Dense rows, which on a GPU start on 16 bytes unless they are f32.
  rows
};

/// One call's tensor descriptors. Each is checked as it is added, before any device is opened, and
/// is refused by name.
class Operands {
 public:
  explicit Operands(std::string_view op) : op_(op) {}

  // `tensor` is set by `bind`.

  void input(std::string_view name, const wick_tensor* given, Layout layout, Tensor& tensor);
  void optional(std::string_view name, const wick_tensor* given, Layout layout, Tensor& tensor);
  /// Outputs are added after the inputs.
  void output(std::string_view name, const wick_tensor* given, Layout layout, Tensor& tensor);

  /// Opens the device that the operands share, and makes their tensors.
  Device bind() const;

  std::string_view op() const { return op_; }

 private:
  struct Operand {
    std::string_view name;
    const wick_tensor* given;
    Tensor* tensor;
    DType dtype;
    Shape shape;
    Shape strides;
  };

  [[noreturn]] void reject(const Operand& x, std::string_view requirement,
                           std::string_view finding) const;
  void read_dtype(Operand& x) const;
  void read_sizes(Operand& x) const;
  void check_device(const Operand& x) const;
  void check_layout(const Operand& x, Layout layout) const;
  void check_writable(const Operand& x) const;

  std::string_view op_;
  std::vector<Operand> operands_;
};

}  // namespace wick::capi
