#include "nn/stored_tensor.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "core/backend.h"
#include "core/fail.h"
#include "core/files.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "runtime/devices.h"
#include "wick/ops.h"

namespace wick {
namespace {

/// How many elements are converted at a time.
constexpr std::int64_t kSlab = std::int64_t{1} << 21;

std::span<const std::byte> bytes_in(const Tensor& x) {
  return {data_as<const std::byte>(x), static_cast<std::size_t>(byte_size(x))};
}

void release_pages(const Tensor& x) {
  if (x.device().is_cpu() && x.is_contiguous()) MappedFile::release(bytes_in(x));
}

/// The square of each gain over their mean square, and at least 1: a small gain does not show that
/// an input is small, as norms often use those to tame huge ones.
std::vector<float> emphasis_of(std::vector<float> gains) {
  double mean_square = 0;
  for (const double gain : gains) mean_square += gain * gain / static_cast<double>(gains.size());
  for (float& gain : gains) {
    const double ratio = double{gain} * gain / mean_square;
    gain = ratio > 1 ? static_cast<float>(ratio) : 1;
  }
  return gains;
}

Tensor convert(const Tensor& x, DType dtype, std::span<const float> emphasis = {}) {
  Tensor result = Tensor::empty(x.shape(), dtype);
  if (x.numel() == 0) return result;
  const std::int64_t columns = x.dim() == 0 ? 1 : x.size(-1);
  const Tensor from = x.reshape({-1, columns});
  const Tensor to = result.view({-1, columns});
  const std::int64_t step = std::max<std::int64_t>(kSlab / columns, 1);
  for (std::int64_t row = 0; row < from.size(0); row += step) {
    const std::int64_t rows = std::min(step, from.size(0) - row);
    const Tensor slab = from.narrow(0, row, rows);
    const Tensor floats = is_quantized(x.dtype()) ? slab.to(DType::f32) : slab;
    if (emphasis.empty()) {
      to.narrow(0, row, rows).copy_(floats);
    } else {
      Backend::of(to).copy({floats.contiguous(), to.narrow(0, row, rows), emphasis});
    }
    release_pages(slab);
  }
  return result;
}

Tensor reorder_rows(const Tensor& x, const std::function<std::int64_t(std::int64_t)>& source_of) {
  Tensor result = Tensor::empty(x.shape(), x.dtype());
  for (std::int64_t row = 0; row < x.size(0); ++row) {
    const std::int64_t from = source_of(row);
    if (from < 0 || from >= x.size(0)) fail("reordered: row {} comes from outside its group", row);
    const std::int64_t row_bytes = byte_size(x) / x.size(0);
    std::memcpy(data_as<std::byte>(result) + row * row_bytes,
                data_as<const std::byte>(x) + from * row_bytes, row_bytes);
  }
  return result;
}

}  // namespace

// Fine-tuning may change just the rows of a few new tokens, so no sample would do.
bool is_copy(const StoredTensor& one, const StoredTensor& other) {
  if (one.dtype() != other.dtype() || one.shape() != other.shape()) return false;
  const Tensor a = one.read().contiguous();
  const Tensor b = other.read().contiguous();
  if (a.data() == b.data()) return true;
  const bool same = are_equal(bytes_in(a), bytes_in(b));
  one.release();
  other.release();
  return same;
}

bool is_all_zero(const StoredTensor& tensor) {
  const std::vector<float> values = tensor.read().to(DType::f32).to_vector<float>();
  return std::ranges::count(values, 0) == std::ssize(values);
}

StoredTensor SortedColumns::matrix() const {
  StoredTensor result =
      blocks.transformed(blocks.shape(), DType::f32, [order = sources](const Tensor& x) {
        return index_select(x.to(DType::f32), 1, sort(order).indices);
      });
  if (is_quantized(blocks.dtype())) result.sorted_ = std::make_shared<const SortedColumns>(*this);
  return result;
}

StoredTensor::StoredTensor(Tensor source)
    : sources_{std::move(source)}, shape_(sources_[0].shape()), dtype_(sources_[0].dtype()) {}

StoredTensor StoredTensor::combined(std::vector<StoredTensor> parts, const Shape& shape,
                                    DType dtype,
                                    std::function<Tensor(std::span<const StoredTensor>)> make) {
  if (parts.empty()) fail("StoredTensor: there must be at least one part");
  StoredTensor result(parts.front().sources_.front());
  result.sources_.clear();
  for (const StoredTensor& part : parts) {
    result.sources_.insert(result.sources_.end(), part.sources_.begin(), part.sources_.end());
  }
  result.make_ = [parts = std::move(parts), make = std::move(make)] { return make(parts); };
  result.shape_ = shape;
  result.dtype_ = dtype;
  return result;
}

StoredTensor StoredTensor::concatenated(std::vector<StoredTensor> parts) {
  if (parts.empty()) fail("StoredTensor: there must be at least one part");
  Shape shape = parts.front().shape();
  DType dtype = parts.front().dtype();
  for (const StoredTensor& part : std::span(parts).subspan(1)) {
    shape[wrap_dim("concatenated", 0, shape.rank())] += part.shape()[0];
    if (part.dtype() != dtype) dtype = DType::f32;
  }
  return combined(std::move(parts), shape, dtype, [=](std::span<const StoredTensor> all) {
    Tensor whole = Tensor::empty(shape, dtype);
    for (std::int64_t row = 0; const StoredTensor& part : all) {
      whole.narrow(0, row, part.shape()[0]).copy_(part.read());
      part.release();
      row += part.shape()[0];
    }
    return whole;
  });
}

StoredTensor StoredTensor::transformed(const Shape& shape, DType dtype,
                                       std::function<Tensor(const Tensor&)> transform) const {
  return combined({*this}, shape, dtype, [transform = std::move(transform)](auto parts) {
    return transform(parts[0].read());
  });
}

StoredTensor StoredTensor::reordered(
    std::int64_t group, const std::function<std::int64_t(std::int64_t)>& source_of) const {
  // In a vector, the rows are single elements.
  if (shape_.rank() == 1 && is_quantized(dtype_))
    return converted(DType::f32).reordered(group, source_of);
  StoredTensor result = transformed(
      shape_, dtype_, [=](const Tensor& x) { return reorder_rows(x.contiguous(), source_of); });
  result.take_rows_ = [before = *this, group, source_of](
                          std::int64_t start, std::int64_t length) -> std::optional<StoredTensor> {
    if (start % group != 0 || length % group != 0) return std::nullopt;
    return before.narrow(0, start, length).reordered(group, [=](std::int64_t row) {
      return source_of(start + row) - start;
    });
  };
  return result;
}

StoredTensor StoredTensor::narrow(int dim, std::int64_t start, std::int64_t length) const {
  dim = wrap_dim("narrow", dim, shape_.rank());
  const bool is_along_rows = dim == shape_.rank() - 1;
  const std::int64_t block = is_along_rows ? block_size(dtype_) : 1;
  const bool cuts_blocks = start % block != 0 || length % block != 0;
  if (cuts_blocks || start < 0 || length < 0 || length > shape_[dim] - start) {
    fail("narrow: cannot take {} from {} on along dimension {} of a {} {}", length, start, dim,
         dtype_, shape_);
  }
  if (length == shape_[dim]) return *this;
  if (sorted_ && dim == 0)
    return SortedColumns{sorted_->blocks.narrow(0, start, length), sorted_->sources}.matrix();
  if (auto rows = dim == 0 && take_rows_ ? take_rows_(start, length) : std::nullopt) return *rows;
  Shape shape = shape_;
  shape[dim] = length;
  return transformed(shape, dtype_, [=](const Tensor& x) {
    if (!is_quantized(x.dtype())) return x.narrow(dim, start, length);
    const auto place = [&](std::int64_t at) {
      return is_along_rows ? byte_size({at}, x.dtype()) : at;
    };
    const Tensor bytes = reinterpret(x, DType::u8).narrow(dim, place(start), place(length));
    return reinterpret(bytes.contiguous(), x.dtype());
  });
}

StoredTensor StoredTensor::reshaped(const Shape& shape) const {
  if (shape.numel() != shape_.numel()) fail("reshaped: a {} cannot become a {}", shape_, shape);
  return transformed(shape, dtype_, [=](const Tensor& x) { return x.contiguous().view(shape); });
}

StoredTensor StoredTensor::selected(int dim, std::vector<std::int64_t> entries) const {
  dim = wrap_dim("selected", dim, shape_.rank());
  if (is_quantized(dtype_) && dim == shape_.rank() - 1)
    return converted(DType::f32).selected(dim, std::move(entries));
  if (sorted_ && dim == 0)
    return SortedColumns{sorted_->blocks.selected(0, std::move(entries)), sorted_->sources}
        .matrix();
  Shape shape = shape_;
  shape[dim] = std::ssize(entries);
  return transformed(
      shape, dtype_, [dim, index = Tensor::from(entries, {shape[dim]})](const Tensor& x) {
        if (!is_quantized(x.dtype())) return index_select(x, dim, index);
        return reinterpret(index_select(reinterpret(x, DType::u8), dim, index), x.dtype());
      });
}

StoredTensor StoredTensor::transposed() const {
  Shape shape = shape_;
  std::swap(shape[wrap_dim("transpose", -2, shape.rank())], shape[shape.rank() - 1]);
  const DType dtype = is_quantized(dtype_) ? DType::f32 : dtype_;
  return converted(dtype).transformed(shape, dtype,
                                      [](const Tensor& x) { return x.transpose(-2, -1); });
}

StoredTensor StoredTensor::converted(DType dtype) const {
  if (dtype == dtype_) return *this;
  return transformed(shape_, dtype, [dtype](const Tensor& x) { return convert(x, dtype); });
}

StoredTensor StoredTensor::converted(DType dtype, const StoredTensor& norm_weight) const {
  const bool fits = shape_.rank() == 2 && norm_weight.shape() == Shape{shape_[1]};
  if (!fits || dtype == dtype_ || !is_quantized(dtype)) return converted(dtype);
  return transformed(shape_, dtype, [=](const Tensor& x) {
    return convert(x, dtype, emphasis_of(norm_weight.read().to_vector<float>()));
  });
}

Tensor StoredTensor::read() const {
  Tensor result = make_ ? make_() : sources_[0];
  files_of(*this).check();
  if (result.shape() != shape_ || result.dtype() != dtype_) {
    fail("read: expected a {} {}, but got a {} {}", dtype_, shape_, result.dtype(), result.shape());
  }
  return result;
}

void StoredTensor::release() const {
  for (const Tensor& source : sources_) release_pages(source);
  files_of(*this).check();
}

FileWatch files_of(const StoredTensor& tensor) {
  FileWatch files;
  for (const Tensor& source : tensor.sources()) files.add(FileWatch(TensorImpl::of(source).data));
  return files;
}

bool is_buffer(std::string_view path) {
  constexpr std::array kEndings = {"inv_freq",     "cos_cached",     "sin_cached",
                                   "position_ids", "token_type_ids", ".attn.bias",
                                   "masked_bias",  "causal_mask",    "_extra_state"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return path.ends_with(ending); });
}

void merge_tied(StoredTensors& tensors, const std::string& table, const std::string& head) {
  const auto stored_head = tensors.find(head);
  if (stored_head == tensors.end()) return;
  const auto [stored_table, was_missing] = tensors.emplace(table, stored_head->second);
  if (was_missing || is_copy(stored_table->second, stored_head->second)) tensors.erase(stored_head);
}

}  // namespace wick
