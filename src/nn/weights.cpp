#include "nn/weights.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <set>

#include "backends/cpu/strips.h"
#include "core/backend.h"
#include "core/fail.h"
#include "core/interrupt.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "formats/weight_files.h"
#include "nn/random_weights.h"
#include "ops/fused.h"

namespace wick {
namespace {

/// The float dtype that holds the most elements. Blocks count as f16, like their units.
DType prevailing_dtype(const StoredTensors& tensors) {
  std::map<DType, std::int64_t> elements{{DType::f32, 0}};
  for (const auto& [name, tensor] : tensors) {
    const DType dtype = is_quantized(tensor.dtype()) ? DType::f16 : tensor.dtype();
    if (fits_f32(dtype)) elements[dtype] += tensor.shape().numel();
  }
  return std::ranges::max_element(elements, {}, [](const auto& e) { return e.second; })->first;
}

/// A tensor of that shape which takes no memory.
Tensor placeholder(const Shape& shape, DType dtype) {
  if (!is_quantized(dtype)) return Tensor::empty({}, dtype).expand(shape);
  return wrap_memory(nullptr, shape, contiguous_strides(shape), dtype, Device::cpu());
}

}  // namespace

/// The tensors that have been asked for, through any copy of the weights.
struct Weights::Usage {
  std::mutex mutex;
  std::set<std::string> paths;
};

struct Weights::Checkpoint {
  /// One of these two is set.
  std::optional<StoredTensors> tensors;
  std::shared_ptr<RandomWeights> random;
  std::string source;
  Target target;
  DType stored;
  std::int64_t memory_before;
  bool wide_range = false;
  bool many_tokens = false;
  bool is_unread = false;
  Mix mix;
  std::shared_ptr<Usage> usage = std::make_shared<Usage>();
};

/// A tensor that has been checked but not read. A placeholder if the weights are random.
struct Weights::Found {
  std::string path;
  StoredTensor tensor;

  std::int64_t rows() const { return tensor.shape()[0]; }
  DType dtype() const { return tensor.dtype(); }
  bool is_quantized() const { return wick::is_quantized(dtype()); }

  /// A dtype that holds all the parts' values.
  static DType common_dtype(std::span<const Found> parts) {
    const DType first = parts.front().dtype();
    return std::ranges::count(parts, first, &Found::dtype) == std::ssize(parts) ? first
                                                                                : DType::f32;
  }
};

Weights::Weights(Checkpoint checkpoint)
    : checkpoint_(std::make_shared<Checkpoint>(std::move(checkpoint))) {
  if (!fits_f32(dtype())) fail("dtype: expected f32, f16 or bf16, but got {}", dtype());
}

Weights::Weights(const TensorMap& tensors, std::string source, const Target& target)
    : Weights(open([&] { return as_stored(tensors); }, std::move(source), target)) {}

Weights Weights::open(const std::function<StoredTensors()>& map, std::string source,
                      const Target& target) {
  const std::int64_t memory_before = Backend::of(target.device).free_memory();
  StoredTensors tensors = map();
  const DType stored = prevailing_dtype(tensors);
  return Weights({std::move(tensors), nullptr, std::move(source), target, stored, memory_before});
}

Weights Weights::open(const std::filesystem::path& file, std::string source, const Target& target) {
  return open([&] { return as_stored(load_weight_file(file)); }, std::move(source), target);
}

Weights Weights::random(DType stored, std::string source, const Target& target) {
  return Weights({std::nullopt, std::make_shared<RandomWeights>(), std::move(source), target,
                  stored, Backend::of(target.device).free_memory()});
}

Weights Weights::with(const std::function<void(Checkpoint&)>& change) const {
  auto checkpoint = std::make_shared<Checkpoint>(*checkpoint_);
  change(*checkpoint);
  Weights changed = *this;
  changed.checkpoint_ = std::move(checkpoint);
  return changed;
}

Weights Weights::adapted(const std::function<void(StoredTensors&)>& edit) const {
  if (!checkpoint_->tensors) return *this;
  return with([&](Checkpoint& c) {
    edit(*c.tensors);
    c.usage = std::make_shared<Usage>();
  });
}

Weights Weights::with_wide_range() const {
  return with([](Checkpoint& c) { c.wide_range = true; });
}

Weights Weights::quantized(Mix mix) const {
  return with([&](Checkpoint& c) {
    c.mix = std::move(mix);
    c.stored = DType::f16;
  });
}

Weights Weights::unread() const {
  return with([](Checkpoint& c) { c.is_unread = true; });
}

Weights Weights::for_many_tokens() const {
  return with([](Checkpoint& c) { c.many_tokens = true; });
}

Weights Weights::operator/(std::string_view name) const {
  Weights inner = *this;
  inner.prefix_.append(name).push_back('.');
  return inner;
}

const std::string& Weights::source() const { return checkpoint_->source; }
Device Weights::device() const { return checkpoint_->target.device; }
std::int64_t Weights::memory_before() const { return checkpoint_->memory_before; }

DType Weights::dtype() const {
  if (checkpoint_->target.dtype) return *checkpoint_->target.dtype;
  const DType usual = Backend::of(device()).compute_dtype(checkpoint_->stored);
  // Even without tensor cores for it, bf16 decodes twice as fast as f32, in half the memory.
  return usual == DType::f16 && checkpoint_->wide_range ? DType::bf16 : usual;
}

bool Weights::contains(std::string_view name) const {
  return !checkpoint_->tensors || checkpoint_->tensors->contains(prefix_ + std::string(name));
}

bool Weights::stores(std::string_view name) const { return checkpoint_->tensors && contains(name); }

const SharedRanks& Weights::ranks() const { return checkpoint_->target.ranks; }

std::size_t Weights::fingerprint() const {
  constexpr std::int64_t kSampled = 32;
  constexpr std::int64_t kAnyColumns = 256;
  std::string traits;
  if (checkpoint_->mix)
    traits = to_string(checkpoint_->mix("model.layers.0.mlp.up_proj.weight", kAnyColumns).dtype);
  if (!checkpoint_->tensors || checkpoint_->is_unread) return std::hash<std::string>()(traits);
  for (const auto& [path, tensor] : *checkpoint_->tensors) {
    traits += fmt::format("{} {} {}", path, tensor.dtype(), tensor.shape());
    if (tensor.shape().rank() != 1 || !fits_f32(tensor.dtype())) continue;
    for (const float value : tensor.read().slice(0, 0, kSampled).to_vector<float>())
      traits += fmt::format(" {}", value);
  }
  return std::hash<std::string>()(traits);
}

FileWatch Weights::files() const {
  FileWatch files;
  if (!checkpoint_->tensors || !device().is_cpu()) return files;
  for (const auto& [path, tensor] : *checkpoint_->tensors) files.add(tensor.file());
  return files;
}

Share Weights::share(std::int64_t whole, std::int64_t unit) const {
  return ranks() ? Share::of(whole, ranks()->rank(), ranks()->size(), unit) : whole;
}

std::int64_t Weights::block_of(std::string_view name, std::int64_t columns) const {
  const std::string path = prefix_ + std::string(name);
  const auto& tensors = checkpoint_->tensors;
  const DType stored = stores(name) ? tensors->at(path).dtype() : DType::f32;
  const DType loaded = checkpoint_->mix ? checkpoint_->mix(path, columns).dtype : stored;
  return std::max(block_size(stored), block_size(loaded));
}

Weights::Found Weights::find(std::string_view name, const Shape& shape) const {
  poll_interrupt();
  const std::string path = prefix_ + std::string(name);
  if (!checkpoint_->tensors) return {path, placeholder(shape, checkpoint_->stored)};
  if (!contains(name)) {
    fail(
        "{}: the weights have no tensor {}; they are incomplete or do not belong to their "
        "config, so download the model again",
        source(), quote(path));
  }
  const StoredTensor& tensor = checkpoint_->tensors->at(path);
  if (!fits_f32(tensor.dtype()) && !is_quantized(tensor.dtype())) {
    fail("{}: tensor {} is stored as {}{}; use a checkpoint in f32, f16 or bf16, or a GGUF file",
         source(), quote(path), tensor.dtype(),
         tensor.dtype() == DType::u8 ? " or in a dtype that wick lacks" : "");
  }
  if (tensor.shape() != shape) {
    fail(
        "{}: tensor {} has shape {}, but the config implies {}; download the model again, with "
        "the config that came with the weights",
        source(), quote(path), tensor.shape(), shape);
  }
  const std::lock_guard lock(checkpoint_->usage->mutex);
  checkpoint_->usage->paths.insert(path);
  return {path, tensor};
}

Weights::Found Weights::find_share(std::string_view name,
                                   std::initializer_list<Share> shape) const {
  std::vector<std::int64_t> whole;
  for (const Share& share : shape) whole.push_back(share.whole);
  Found found = find(name, Shape(whole));
  for (int dim = 0; const Share& share : shape) {
    found.tensor = found.tensor.narrow(dim++, share.start, share.size);
  }
  return found;
}

Weights::Found Weights::find_matrix(std::string_view name,
                                    std::initializer_list<Share> shape) const {
  Found found = find_share(name, shape);
  if (!checkpoint_->mix) return found;
  const auto [dtype, norm] = checkpoint_->mix(found.path, std::rbegin(shape)->whole);
  const auto& tensors = checkpoint_->tensors;
  found.tensor = !norm.empty() && tensors && tensors->contains(norm)
                     ? found.tensor.converted(dtype, tensors->find(norm)->second)
                     : found.tensor.converted(dtype);
  return found;
}

Tensor Weights::read(const Found& found) const {
  if (checkpoint_->is_unread) return Tensor::empty(found.tensor.shape(), found.dtype(), device());
  if (checkpoint_->random) {
    Tensor made = Tensor::empty(found.tensor.shape(), found.dtype(),
                                found.is_quantized() ? Device::cpu() : device());
    checkpoint_->random->fill(made, found.path);
    return made;
  }
  try {
    return found.tensor.read();
  } catch (const Error& error) {
    fail("{}: tensor {}: {}", source(), quote(found.path), error.what());
  }
}

Tensor Weights::counted(const Shape& shape, DType dtype) const {
  *tally_ += byte_size(shape, dtype);
  return placeholder(shape, dtype);
}

/// The parts, one after the other, in a new allocation.
Tensor Weights::stack(std::span<const Found> parts, DType dtype, Device device) const {
  Shape shape = parts.front().tensor.shape();
  for (const Found& part : parts.subspan(1)) shape[0] += part.rows();
  if (tally_) return counted(shape, dtype);
  Tensor whole = Tensor::empty(shape, dtype, device);
  for (std::int64_t row = 0; const Found& part : parts) {
    if (checkpoint_->is_unread) break;
    const Tensor target = whole.narrow(0, row, part.rows());
    checkpoint_->random ? checkpoint_->random->fill(target, part.path) : target.copy_(read(part));
    part.tensor.release();
    row += part.rows();
  }
  freeze(whole);
  return whole;
}

Tensor Weights::packed(const Found& found) const {
  if (tally_) return counted(found.tensor.shape(), found.dtype());
  const Tensor stored = read(found);
  // This lets a backend release a file's pages while it packs them.
  freeze(stored);
  Tensor result = fast::pack(stored, device());
  freeze(result);
  found.tensor.release();
  return result;
}

std::vector<Tensor> Weights::matrices(std::span<const Part> parts, Share columns) const {
  std::vector<Found> found;
  for (const Part& part : parts) found.push_back(find_matrix(part.name, {part.rows, columns}));
  std::vector<Tensor> tensors;
  if (std::ranges::all_of(found, &Found::is_quantized)) {
    for (const Found& part : found) tensors.push_back(packed(part));
    return tensors;
  }

  const DType kept = Backend::of(device()).weight_dtype(Found::common_dtype(found), dtype());
  if (checkpoint_->many_tokens && device().is_cpu() && !tally_) {
    for (const Found& part : found) {
      tensors.push_back(cpu::pack_strips(read(part).to(kept).contiguous()));
      part.tensor.release();
    }
    return tensors;
  }
  const bool readable = checkpoint_->tensors && device().is_cpu() &&
                        std::ranges::count(found, kept, &Found::dtype) == std::ssize(found);
  if (readable && !tally_) {
    for (const Found& part : found) {
      freeze(tensors.emplace_back(read(part).contiguous().to(device())));
      part.tensor.release();
    }
    return tensors;
  }
  const Tensor whole = stack(found, kept, device());
  for (std::int64_t row = 0; const Found& part : found) {
    tensors.push_back(whole.narrow(0, row, part.rows()));
    row += part.rows();
  }
  return tensors;
}

Tensor Weights::matrix(std::string_view name, Share rows, Share columns) const {
  return matrices(std::array{Part{std::string(name), rows}}, columns).front();
}

Tensor Weights::stack_as_weight(std::span<const Found> parts) const {
  const DType stored = Found::common_dtype(parts);
  return stack(parts,
               is_quantized(stored) ? dtype() : Backend::of(device()).weight_dtype(stored, dtype()),
               device());
}

Tensor Weights::stacked(std::span<const Part> parts, std::int64_t columns) const {
  std::vector<Found> found;
  for (const Part& part : parts) found.push_back(find_share(part.name, {part.rows, columns}));
  return stack_as_weight(found);
}

Tensor Weights::tensor(std::string_view name, const Shape& shape) const {
  return stack_as_weight(std::array{find(name, shape)});
}

Tensor Weights::experts(std::string_view name, std::int64_t count, Share rows,
                        Share columns) const {
  const Shape shape{count, rows.size, columns.size};
  std::vector<Found> found;
  if (contains(name)) {
    found.push_back(find_matrix(name, {count, rows, columns}));
  } else {
    for (std::int64_t i = 0; i < count; ++i) {
      found.push_back(find_matrix(fmt::format("{}.{}", i, name), {rows, columns}));
    }
  }
  const DType stored = Found::common_dtype(found);
  const bool blocks = is_quantized(stored);
  const DType kept = blocks ? stored : Backend::of(device()).weight_dtype(stored, dtype());
  if (tally_) return counted(shape, kept);
  if (contains(name) && kept == stored) return packed(found.front());
  return fast::pack(stack(found, kept, blocks ? Device::cpu() : device()).view(shape), device());
}

Tensor Weights::vector(std::span<const Part> parts) const {
  std::vector<Found> found;
  for (const Part& part : parts) found.push_back(find_share(part.name, {part.rows}));
  return stack(found, dtype(), device());
}

Tensor Weights::vector(std::string_view name, std::int64_t size) const {
  return vector(std::array{Part{std::string(name), size}});
}

std::int64_t Weights::survey(const std::function<void(const Weights&)>& build) const {
  std::int64_t bytes = 0;
  Weights counting = *this;
  counting.tally_ = &bytes;
  build(counting);
  return bytes;
}

void Weights::refuse_unused(std::initializer_list<std::string_view> spare) const {
  if (!checkpoint_->tensors) return;
  const std::lock_guard lock(checkpoint_->usage->mutex);
  std::vector<std::string_view> unused;
  for (const auto& entry : *checkpoint_->tensors) {
    const std::string& path = entry.first;
    const auto starts_path = [&](std::string_view start) { return path.starts_with(start); };
    if (!checkpoint_->usage->paths.contains(path) && !is_buffer(path) &&
        std::ranges::none_of(spare, starts_path)) {
      unused.push_back(path);
    }
  }
  if (unused.empty()) return;
  fail(
      "{}: the config has no use for {} of the stored tensors, such as {}, so it describes another "
      "model; use the config that came with the weights, or remove those tensors",
      source(), unused.size(), quote(unused.front()));
}

}  // namespace wick
