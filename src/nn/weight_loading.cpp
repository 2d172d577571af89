#include <algorithm>
#include <array>

#include "core/backend.h"
#include "core/fail.h"
#include "core/interrupt.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "nn/random_weights.h"
#include "nn/weights.h"
#include "ops/column_order.h"
#include "wick/autograd.h"
#include "wick/fast.h"

namespace wick {
namespace {

/// A tensor of that shape which takes no memory.
Tensor placeholder(const Shape& shape, DType dtype) {
  if (!is_quantized(dtype)) return Tensor::empty({}, dtype).expand(shape);
  return wrap_memory(nullptr, shape, contiguous_strides(shape), dtype, Device::cpu());
}

/// A tensor that has been checked but not read. A placeholder if the weights are random.
struct Found {
  std::int64_t rows() const { return tensor.shape()[0]; }
  DType dtype() const { return tensor.dtype(); }
  bool is_quantized() const { return wick::is_quantized(dtype()); }

  std::string path;
  StoredTensor tensor;
  /// If defined, `tensor` is the `blocks` of SortedColumns, and these are its `sources`.
  Tensor sources = {};
};

/// Takes the blocks of each part with sorted columns, unless a part is in floats.
void prefer_blocks(std::span<Found> parts) {
  if (!std::ranges::all_of(parts, has_blocks, &Found::tensor)) return;
  for (Found& part : parts) {
    if (const SortedColumns* sorted = SortedColumns::of(part.tensor))
      part = Found{part.path, sorted->blocks, sorted->sources};
  }
}

/// A dtype that holds all the parts' values.
DType common_dtype(std::span<const Found> parts) {
  const DType first = parts.front().dtype();
  return std::ranges::count(parts, first, &Found::dtype) == std::ssize(parts) ? first : DType::f32;
}

/// The steps from a name to a tensor on the device.
struct Loader {
  Found find(std::string_view name, const Shape& shape, bool is_integer = false) const {
    poll_interrupt();
    const std::string path = w.prefix + std::string(name);
    if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; })) {
      fail("{}: tensor {} cannot have the shape {}", w.source, quote(path), shape);
    }
    Found found{path,
                w.tensors ? stored_as(path, shape, is_integer) : placeholder(shape, w.stored)};
    const std::lock_guard lock(w.ledger->mutex);
    w.ledger->shapes.emplace(path, shape);
    w.ledger->tensors = w.tensors;
    w.ledger->derivation = w.derivation;
    return found;
  }

  StoredTensor stored_as(const std::string& path, const Shape& shape, bool is_integer) const {
    const StoredTensor* found = w.find(path);
    if (found == nullptr) {
      fail(
          "{}: the weights have no tensor {}; they are incomplete or do not belong to their "
          "config, so download the model again, or in a family of your own, check the name",
          w.source, quote(path));
    }
    const StoredTensor& tensor = *found;
    if (is_integer && tensor.dtype() != DType::i64) {
      fail("{}: tensor {} is stored as {}, for i64; download the model again", w.source,
           quote(path), tensor.dtype());
    }
    if (!is_integer && tensor.dtype() == DType::f8_e4m3) {
      fail(
          "{}: tensor {} is stored as f8_e4m3, but no quantization_config or hf_quant_config.json "
          "says how it is scaled; use the config that came with the weights",
          w.source, quote(path));
    }
    if (!is_integer && !fits_f32(tensor.dtype()) && !is_quantized(tensor.dtype())) {
      fail("{}: tensor {} is stored as {}{}; use a checkpoint in f32, f16 or bf16, or a GGUF file",
           w.source, quote(path), tensor.dtype(),
           tensor.dtype() == DType::u8 ? " or in a dtype that wick lacks" : "");
    }
    if (tensor.shape() != shape) {
      fail(
          "{}: tensor {} has shape {}, but the config implies {}; download the model again, with "
          "the config that came with the weights, or in a family of your own, check the sizes",
          w.source, quote(path), tensor.shape(), shape);
    }
    return tensor;
  }

  Found find_share(std::string_view name, std::initializer_list<Share> shape) const {
    Shape whole;
    for (const Share& share : shape) whole.push_back(share.whole);
    Found found = find(name, whole);
    for (int dim = 0; const Share& share : shape) {
      found.tensor = found.tensor.narrow(dim++, share.start, share.size);
    }
    return found;
  }

  Found find_matrix(std::string_view name, std::initializer_list<Share> shape) const {
    return mixed(find_share(name, shape), std::rbegin(shape)->whole);
  }

  /// In the dtype that any quantization gives a matrix of so many columns.
  Found mixed(Found found, std::int64_t columns) const {
    if (!w.mix) return found;
    const auto [dtype, norm] = w.mix(found.path, columns);
    found.tensor = !norm.empty() && w.tensors && w.tensors->contains(norm)
                       ? found.tensor.converted(dtype, w.tensors->find(norm)->second)
                       : found.tensor.converted(dtype);
    return found;
  }

  Tensor read(const Found& found) const {
    if (w.is_unread) return Tensor::empty(found.tensor.shape(), found.dtype(), device);
    if (w.random) {
      Tensor made = Tensor::empty(found.tensor.shape(), found.dtype(),
                                  found.is_quantized() ? Device::cpu() : device);
      w.random->fill(made, found.path);
      return made;
    }
    try {
      return found.tensor.read();
    } catch (const Error& error) {
      fail("{}: tensor {}: {}", w.source, quote(found.path), error.what());
    }
  }

  /// The parts, one after the other, in a new allocation.
  Tensor stack(std::span<const Found> parts, DType dtype, Device place) const {
    Shape shape = parts.front().tensor.shape();
    for (const Found& part : parts.subspan(1)) shape[0] += part.rows();
    Tensor whole = Tensor::empty(shape, dtype, w.is_unread ? device : place);
    for (std::int64_t row = 0; const Found& part : parts) {
      if (w.is_unread) break;
      const Tensor target = parts.size() == 1 ? whole : whole.narrow(0, row, part.rows());
      w.random ? w.random->fill(target, part.path) : target.copy_(read(part));
      part.tensor.release();
      if (parts.size() > 1) row += part.rows();
    }
    return whole;
  }

  Tensor packed(const Found& found) const {
    const Tensor stored = read(found);
    // This lets a backend release a file's pages while it packs them.
    freeze(stored);
    Tensor result = fast::pack(stored, device);
    if (!w.is_unread) found.tensor.release();
    return result;
  }

  /// The one trainable tensor for a path.
  Tensor parameter(const std::string& path, std::span<const Found> parts,
                   const Shape& shape) const {
    const NoGrad unrecorded;
    const std::lock_guard lock(w.ledger->mutex);
    Tensor& tensor = w.ledger->parameters[path];
    if (tensor.defined()) return tensor;
    tensor = (w.random && !w.is_unread ? initial_weight(path, shape).to(w.dtype()).to(device)
                                       : stack(parts, w.dtype(), device).view(shape))
                 .detach();
    w.ledger->bytes += byte_size(tensor);
    return tensor.requires_grad_();
  }
  Tensor parameter(const Found& found) const {
    return parameter(found.path, {&found, 1}, found.tensor.shape());
  }

  Tensor frozen(Tensor tensor) const {
    freeze(tensor);
    const std::lock_guard lock(w.ledger->mutex);
    w.ledger->bytes += byte_size(tensor);
    w.ledger->padding += padding_of(tensor);
    return tensor;
  }

  /// For floats beside the activations.
  DType kept_dtype(DType stored) const {
    return is_quantized(stored) ? w.dtype() : Backend::of(device).weight_dtype(stored, w.dtype());
  }

  /// Matrices, stacked in one part or in one each, as `fast::pack` lays them out.
  Tensor packed_stack(std::span<const Found> parts, const Shape& shape) const {
    const DType stored = common_dtype(parts);
    const bool blocks = is_quantized(stored);
    const DType kept = blocks ? stored : kept_dtype(stored);
    if (parts.front().tensor.shape() == shape && kept == stored)
      return frozen(packed(parts.front()));
    const Tensor whole = stack(parts, kept, blocks ? Device::cpu() : device);
    freeze(whole);
    return frozen(fast::pack(whole.view(shape), device));
  }

  /// Packs each part. Those whose columns are sorted alike share their order, and so one product.
  Tensors packed_each(std::span<const Found> parts) const {
    Tensors weights;
    Tensor on_device;
    for (Tensor last; const Found& part : parts) {
      weights.push_back(frozen(packed(part)));
      if (!part.sources.defined()) continue;
      if (!last.defined() || !is_copy(last, part.sources)) on_device = placed(part.sources);
      last = part.sources;
      weights.back() = ColumnOrder{weights.back(), on_device}.weight();
    }
    return weights;
  }

  /// Experts that were packed from `parts`, with the order of each one's columns.
  Tensor with_column_orders(const Tensor& experts, std::span<const Found> parts) const {
    const auto is_sorted = [](const Found& part) { return part.sources.defined(); };
    if (std::ranges::none_of(parts, is_sorted)) return experts;
    Tensors orders;
    for (const Found& part : parts)
      orders.push_back(is_sorted(part) ? part.sources : arange(experts.size(2), DType::i32));
    return ColumnOrder{experts, placed(wick::stack(orders))}.weight();
  }

  Tensor placed(const Tensor& order) const {
    return frozen(w.is_unread ? Tensor::empty(order.shape(), order.dtype(), device)
                              : order.to(device));
  }

  const WeightsImpl& w;
  Device device = w.target.device;
};

}  // namespace

Tensor Weights::tensor(std::string_view name, const Shape& shape) const {
  const Loader load{*impl_};
  const Found found = load.find(name, shape);
  if (impl_->target.trainable) return load.parameter(found);
  return load.frozen(load.stack({&found, 1}, dtype(), device()));
}

Tensor Weights::exact(std::string_view name, const Shape& shape) const {
  return impl_->target.trainable ? tensor(name, shape) : buffer(name, shape);
}

Tensor Weights::buffer(std::string_view name, const Shape& shape, DType dtype) const {
  if (dtype != DType::f32 && dtype != DType::i64)
    fail("{}{}: a buffer must be f32 or i64, but is {}", impl_->prefix, name, dtype);
  const Loader load{*impl_};
  const Found found = load.find(name, shape, dtype == DType::i64);
  {
    const std::lock_guard lock(impl_->ledger->mutex);
    impl_->ledger->buffers.insert(found.path);
  }
  return load.frozen(load.stack({&found, 1}, dtype, device()));
}

Tensor kernel_of(const Weights& weights, std::string_view name, const Shape& shape) {
  const Loader load{WeightsImpl::of(weights)};
  const Found found = load.find(name, shape);
  if (load.w.target.trainable) return load.parameter(found);
  return load.frozen(load.stack({&found, 1}, load.kept_dtype(found.dtype()), load.device));
}

Tensor Weights::vector(std::string_view name, Share size) const {
  const Loader load{*impl_};
  const Found found = load.find_share(name, {size});
  if (impl_->target.trainable) return load.parameter(found);
  return load.frozen(load.stack({&found, 1}, dtype(), device()));
}

Tensors Weights::matrices(std::span<const Part> parts, Share columns) const {
  const Loader load{*impl_};
  std::vector<Found> found;
  for (const Part& part : parts) found.push_back(load.find_matrix(part.name, {part.rows, columns}));
  const auto each = [&](const auto& make) {
    Tensors tensors;
    for (const Found& part : found) tensors.push_back(make(part));
    return tensors;
  };
  if (impl_->target.trainable) return each([&](const Found& part) { return load.parameter(part); });
  prefer_blocks(found);
  if (std::ranges::all_of(found, &Found::is_quantized)) return load.packed_each(found);

  const DType kept = load.kept_dtype(common_dtype(found));
  const bool packs = impl_->many_tokens && Backend::of(device()).packs_float_matrices();
  const bool aliases = impl_->tensors && device().is_cpu() &&
                       std::ranges::count(found, kept, &Found::dtype) == std::ssize(found);
  if (packs || aliases) {
    return each([&](const Found& part) {
      const Tensor plain = load.read(part).to(device()).to(kept).contiguous().detach();
      Tensor matrix = load.frozen(packs ? Backend::of(plain).pack(plain) : plain);
      part.tensor.release();
      return matrix;
    });
  }
  // Adjacent parts make one product.
  const Tensor whole = load.frozen(load.stack(found, kept, device()));
  std::int64_t row = 0;
  return each([&](const Found& part) {
    return whole.narrow(0, std::exchange(row, row + part.rows()), part.rows());
  });
}

Tensor Weights::matrix(std::string_view name, Share rows, Share columns) const {
  return matrices(std::array{Part{std::string(name), rows}}, columns).front();
}

Tensor Weights::experts(std::string_view name, Share count, Share rows, Share columns) const {
  const Loader load{*impl_};
  const Shape shape{count.size, rows.size, columns.size};
  std::vector<Found> found;
  if (contains(name) || count.size < 1) {
    found.push_back(load.find_matrix(name, {count, rows, columns}));
  } else {
    for (std::int64_t i = count.start; i < count.end(); ++i) {
      found.push_back(load.find_matrix(fmt::format("{}.{}", i, name), {rows, columns}));
    }
  }
  if (impl_->target.trainable)
    return load.parameter(impl_->prefix + std::string(name), found, shape);
  prefer_blocks(found);
  return load.with_column_orders(load.packed_stack(found, shape), found);
}

Tensor matrices_by_head(const Weights& weights, std::string_view name, Share heads, Share rows,
                        std::int64_t columns, bool transposed) {
  const Loader load{WeightsImpl::of(weights)};
  Found found = load.find(name, {heads.whole * rows.whole, columns});
  const Shape by_head{heads.whole, rows.whole, columns};
  if (load.w.target.trainable) {
    const Tensor own = load.parameter(found).view(by_head).narrow(1, rows.start, rows.size);
    return transposed ? own.transpose(1, 2) : own;
  }
  const StoredTensor own = found.tensor.reshaped(by_head)
                               .narrow(0, heads.start, heads.size)
                               .narrow(1, rows.start, rows.size);
  found.tensor = transposed ? own.transposed() : own;
  found = load.mixed(found, transposed ? rows.size : columns);
  return load.packed_stack({&found, 1}, found.tensor.shape());
}

}  // namespace wick
