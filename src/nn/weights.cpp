#include "nn/weights.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/backend.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "ops/fused.h"

namespace wick {
namespace {

/// What transformers initializes its models with.
constexpr float kRandomDeviation = 0.02F;

/// The float dtype that holds the most elements.
DType prevailing_dtype(const TensorMap& tensors) {
  std::map<DType, std::int64_t> elements{{DType::f32, 0}};
  for (const auto& [name, tensor] : tensors) {
    if (is_floating_point(tensor.dtype())) elements[tensor.dtype()] += tensor.numel();
  }
  return std::ranges::max_element(elements, {}, [](const auto& e) { return e.second; })->first;
}

DType activation_dtype(DType stored, const Weights::Target& target) {
  if (target.dtype && !is_floating_point(*target.dtype)) {
    fail("dtype: expected f32, f16 or bf16, but got {}", *target.dtype);
  }
  return target.dtype.value_or(Backend::of(target.device).compute_dtype(stored));
}

std::int64_t free_memory(const Weights::Target& target) {
  return Backend::of(target.device).free_memory();
}

Shape with_rows(std::int64_t rows, Shape row_shape) {
  row_shape.insert(0, rows);
  return row_shape;
}

/// A tensor of that shape which takes no memory.
Tensor placeholder(const Shape& shape, DType dtype) {
  return Tensor::empty({}, dtype).expand(shape);
}

void make_up(const Tensor& tensor, const std::string& path) {
  if (tensor.dim() == 1 && !path.ends_with("bias")) {
    Backend::of(tensor).fill(1, 0, tensor);
  } else {
    fill_normal(tensor, std::hash<std::string>()(path), kRandomDeviation);
  }
}

}  // namespace

struct Weights::Checkpoint {
  /// None for random weights.
  std::optional<TensorMap> tensors;
  std::string source;
  Device device;
  DType stored;
  DType dtype;
  std::int64_t memory_before;
};

struct Weights::Tally {
  std::int64_t bytes = 0;
  std::set<std::string> paths;
};

Weights::Weights(std::shared_ptr<const Checkpoint> checkpoint)
    : checkpoint_(std::move(checkpoint)) {}

Weights::Weights(TensorMap tensors, std::string source, const Target& target,
                 std::int64_t memory_before) {
  const DType stored = prevailing_dtype(tensors);
  checkpoint_ = std::make_shared<Checkpoint>(
      Checkpoint{std::move(tensors), std::move(source), target.device, stored,
                 activation_dtype(stored, target), memory_before});
}

Weights::Weights(TensorMap tensors, std::string source, const Target& target)
    : Weights(std::move(tensors), std::move(source), target, free_memory(target)) {}

Weights Weights::open(const std::filesystem::path& file, std::string source, const Target& target) {
  const std::int64_t memory_before = free_memory(target);
  return {load_safetensors(file), std::move(source), target, memory_before};
}

Weights Weights::random(DType stored, std::string source, const Target& target) {
  return Weights(std::make_shared<Checkpoint>(
      Checkpoint{std::nullopt, std::move(source), target.device, stored,
                 activation_dtype(stored, target), free_memory(target)}));
}

Weights Weights::operator/(std::string_view name) const {
  Weights inner = *this;
  inner.prefix_.append(name).push_back('.');
  return inner;
}

const std::string& Weights::source() const { return checkpoint_->source; }
Device Weights::device() const { return checkpoint_->device; }
DType Weights::dtype() const { return checkpoint_->dtype; }
std::int64_t Weights::memory_before() const { return checkpoint_->memory_before; }

bool Weights::contains(std::string_view name) const {
  return !checkpoint_->tensors || checkpoint_->tensors->contains(prefix_ + std::string(name));
}

/// The stored tensors, checked; placeholders if the weights are random.
std::vector<Tensor> Weights::find(std::span<const Part> parts, const Shape& row_shape) const {
  std::vector<Tensor> found;
  for (const Part& part : parts) {
    const std::string path = prefix_ + part.name;
    const Shape shape = with_rows(part.rows, row_shape);
    if (!contains(part.name)) {
      fail(
          "{}: the weights have no tensor {}; they are incomplete or do not belong to this "
          "config.json, so download the model again",
          source(), quote(path));
    }
    const Tensor tensor = checkpoint_->tensors ? checkpoint_->tensors->at(path)
                                               : placeholder(shape, checkpoint_->stored);
    if (!is_floating_point(tensor.dtype())) {
      fail("{}: tensor {} is stored as {}; use a checkpoint in f32, f16 or bf16", source(),
           quote(path), tensor.dtype());
    }
    if (tensor.shape() != shape) {
      fail(
          "{}: tensor {} has shape {}, but config.json implies {}; use the config.json that came "
          "with these weights",
          source(), quote(path), tensor.shape(), shape);
    }
    if (tally_) tally_->paths.insert(path);
    found.push_back(tensor);
  }
  return found;
}

/// The parts, one after the other, in a new allocation on the device.
Tensor Weights::stack(std::span<const Part> parts, std::span<const Tensor> stored,
                      const Shape& row_shape, DType dtype) const {
  std::int64_t rows = 0;
  for (const Part& part : parts) rows += part.rows;
  const Shape shape = with_rows(rows, row_shape);
  if (tally_) {
    tally_->bytes += shape.numel() * size_of(dtype);
    return placeholder(shape, dtype);
  }
  Tensor whole = Tensor::empty(shape, dtype, device());
  for (std::int64_t i = 0, row = 0; i < std::ssize(parts); row += parts[i++].rows) {
    const Tensor target = whole.narrow(0, row, parts[i].rows);
    if (checkpoint_->tensors) {
      target.copy_(stored[i]);
    } else {
      make_up(target, prefix_ + parts[i].name);
    }
  }
  freeze(whole);
  return whole;
}

std::vector<Tensor> Weights::matrices(std::span<const Part> parts, std::int64_t columns) const {
  std::vector<Tensor> tensors = find(parts, {columns});
  const auto all_are = [&](DType dtype) {
    return std::ranges::all_of(tensors, [&](const Tensor& t) { return t.dtype() == dtype; });
  };
  const DType stored = all_are(tensors.front().dtype()) ? tensors.front().dtype() : DType::f32;
  const DType kept = Backend::of(device()).weight_dtype(stored, dtype());

  if (!tally_ && checkpoint_->tensors && tensors.front().device() == device() && all_are(kept)) {
    for (Tensor& tensor : tensors) freeze(tensor = tensor.contiguous());
    return tensors;
  }
  const Tensor whole = stack(parts, tensors, {columns}, kept);
  for (std::int64_t i = 0, row = 0; i < std::ssize(parts); row += parts[i++].rows) {
    tensors[i] = whole.narrow(0, row, parts[i].rows);
  }
  return tensors;
}

Tensor Weights::matrix(std::string_view name, std::int64_t rows, std::int64_t columns) const {
  return matrices(std::array{Part{std::string(name), rows}}, columns).front();
}

Tensor Weights::vector(std::span<const Part> parts) const {
  return stack(parts, find(parts, {}), {}, dtype());
}

Tensor Weights::vector(std::string_view name, std::int64_t size) const {
  return vector(std::array{Part{std::string(name), size}});
}

Weights::Survey Weights::survey(const std::function<void(const Weights&)>& build) const {
  Tally tally;
  Weights counting = *this;
  counting.tally_ = &tally;
  build(counting);

  Survey result{.bytes = tally.bytes};
  if (checkpoint_->tensors) {
    for (const auto& [path, tensor] : *checkpoint_->tensors) {
      if (!tally.paths.contains(path)) result.unused.push_back(path);
    }
  }
  return result;
}

}  // namespace wick
