#pragma once

#include <atomic>
#include <memory>

#include "wick/tensor.h"

namespace wick {

/// The memory that a tensor and its views share.
struct Storage {
  Storage(Device owner, std::shared_ptr<void> bytes) : device(owner), memory(std::move(bytes)) {}
  ~Storage() {
    if (const std::shared_ptr<Storage> other = lender.lock()) ++other->returns;
  }

  Device device;
  /// Its deleter frees the memory, or releases whatever owns it, such as a mapped file.
  std::shared_ptr<void> memory;
  /// Set on loaded weights: no queued kernel writes them, so a GPU may fetch them early.
  bool frozen = false;
  /// Set by `Backend::pack`: the memory is in that backend's own layout, and has no views.
  bool packed = false;
  /// Set on a packed weight whose columns lie in another order; see ops/column_order.h.
  std::shared_ptr<const struct ColumnOrder> column_order;
  /// Counts the changes in place, for the gradient tape.
  std::atomic<std::uint64_t> version = 0;
  /// How often the memory was shared with another library or storage, whose changes are not
  /// counted, and how often that has ended.
  std::atomic<std::uint32_t> loans = 0, returns = 0;
  std::weak_ptr<Storage> lender;
};

/// Which result of which node of the tape a tensor is. Null if it requires no gradient.
struct Origin {
  std::shared_ptr<struct Node> node;
  int result = 0;
};

/// Tells a view what has happened to its base since it was taken.
struct Age {
  /// Recorded changes in place.
  std::uint32_t changes = 0;
  /// Times that it was given other elements, which its views so far do not see.
  std::uint32_t replacements = 0;
};

/// What ties a view to the tensor that it was taken from.
struct ViewLink {
  /// No view itself.
  Tensor base;
  Age base_age;
  /// Set if the view's gradient is not that of its place in the base.
  bool is_opaque = false;
};

/// What a Tensor points to.
struct TensorImpl {
  TensorImpl(std::shared_ptr<Storage> memory, std::byte* first, const Shape& sizes,
             const Shape& steps, DType type)
      : storage(std::move(memory)), data(first), shape(sizes), strides(steps), dtype(type) {}

  std::shared_ptr<Storage> storage;
  std::byte* data;
  Shape shape;
  Shape strides;
  DType dtype;
  /// Out of date in a view whose base has changed; `Input` gives the present one.
  Origin origin;
  Age age;
  ViewLink view;

  /// Undefined unless this is a view that still shows its base's elements.
  const Tensor& base() const {
    static const Tensor none;
    return is_view() ? view.base : none;
  }
  bool is_view() const {
    return view.base.defined() && view.base.impl_->age.replacements == view.base_age.replacements;
  }
  bool has_changed_base() const {
    return is_view() && view.base.impl_->age.changes != view.base_age.changes;
  }
  /// The tensor that holds x's history: its base, or else x itself.
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): callers hold x.
  static const Tensor& root_of(const Tensor& x) { return of(x).is_view() ? x.impl_->view.base : x; }
  /// Makes `tensor`, which is new, a view of `base`.
  static void link(const Tensor& tensor, const Tensor& base, bool is_opaque) {
    ViewLink& view = tensor.impl_->view;
    view.base.impl_ = base.impl_;
    view.base_age = base.impl_->age;
    view.is_opaque = is_opaque;
  }

  /// Throws if `tensor` is undefined.
  static const TensorImpl& of(const Tensor& tensor) { return edit(tensor); }
  static TensorImpl& edit(const Tensor& tensor) {
    if (!tensor.impl_) fail_undefined();
    return *tensor.impl_;
  }
  /// Every op calls this, so the struct is made in its place and never moved.
  static Tensor make(std::shared_ptr<Storage> storage, std::byte* data, const Shape& shape,
                     const Shape& strides, DType dtype);
  /// A handle to x that, when it is assigned a tensor, takes what `on_assignment` makes of that.
  static Tensor watched(Tensor x, std::function<Tensor(const Tensor&)> on_assignment);
  static bool is_same(const Tensor& a, const Tensor& b) { return a.impl_ == b.impl_; }
  /// Whether no other tensor sees these elements.
  static bool is_sole(const Tensor& tensor) {
    const std::shared_ptr<Storage>& storage = tensor.impl_->storage;
    return tensor.impl_.use_count() == 1 && storage.use_count() == 1 &&
           storage->loans == storage->returns;
  }

 private:
  [[noreturn]] static void fail_undefined();
};

/// Whether this is f32, f16 or bf16: a dtype that kernels compute on in f32, and that models run
/// in.
constexpr bool fits_f32(DType dtype) { return is_floating_point(dtype) && dtype != DType::f64; }

/// Whether this dtype only holds values, which have to be converted to be computed on.
constexpr bool is_for_storage(DType dtype) {
  return dtype == DType::f8_e4m3 || is_quantized(dtype);
}

/// A tensor over memory that exists already. `memory` points to the first element.
Tensor wrap_memory(std::shared_ptr<void> memory, const Shape& shape, const Shape& strides,
                   DType dtype, Device device);

/// An unchecked and unrecorded view that starts `offset` elements after x does.
Tensor as_strided(const Tensor& x, const Shape& shape, const Shape& strides,
                  std::int64_t offset = 0);

/// Like `detach`, but the tape does not see changes in place through it: PyTorch's `data`.
Tensor unwatched(const Tensor& x);

inline std::uint64_t version_of(const Tensor& x) { return TensorImpl::of(x).storage->version; }

/// Promises that x's storage is complete and will not be written again.
void freeze(const Tensor& x);
bool is_frozen(const Tensor& x);

template <typename T>
T* data_as(const Tensor& x) {
  return x.defined() ? static_cast<T*>(x.data()) : nullptr;
}

/// What a contiguous tensor takes. Throws if its rows are not whole blocks.
std::int64_t byte_size(const Shape& shape, DType dtype);
inline std::int64_t byte_size(const Tensor& x) { return byte_size(x.shape(), x.dtype()); }

bool is_packed(const Tensor& x);

/// One [rows, in] matrix of the experts that `Backend::pack` returned, in place.
Tensor expert_of(const Tensor& experts, std::int64_t expert);

/// A tensor that is not packed, seen in another dtype whose rows take as many bytes. It has to be
/// contiguous unless the elements do too. As u8, a quantized tensor has every view and copy.
Tensor reinterpret(const Tensor& x, DType dtype);

}  // namespace wick
