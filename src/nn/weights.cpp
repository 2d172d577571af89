#include "nn/weights.h"

#include <algorithm>

#include "core/backend.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "formats/weight_files.h"
#include "nn/adapters.h"
#include "nn/random_weights.h"
#include "wick/config.h"

// Making and changing Weights, and their ledger. weight_loading.cpp gives out the tensors.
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

LoadTarget target_of(const WeightsOptions& options) {
  return {options.device, options.dtype, nullptr, options.trainable,
          options.gradient_checkpointing};
}

void check_state(std::string_view kind, const std::string& prefix, const Shape& shape,
                 DType dtype) {
  constexpr int kMaxRank = 4;
  constexpr double kMaxElements = 1 << 30;
  double elements = 1;
  for (const std::int64_t size : shape)
    elements *= static_cast<double>(std::max<std::int64_t>(size, 0));
  if (shape.rank() > kMaxRank || elements < 1 || elements > kMaxElements) {
    fail("{}{}: the shape must have 1 to 2^30 elements, in at most {} dimensions, but is {}",
         prefix, kind, kMaxRank, shape);
  }
  if (is_quantized(dtype))
    fail("{}{}: the dtype must not be quantized, but is {}", prefix, kind, dtype);
}

}  // namespace

std::optional<DType> kv_codes_named(std::string_view name) {
  if (name == "fp8") return DType::f8_e4m3;
  if (name == "q8_0") return DType::u8;
  if (!name.empty() && name != "auto")
    fail("expected a KV cache in auto, fp8 or q8_0, but got {}", quote(name));
  return std::nullopt;
}

std::int64_t padding_of(const Tensor& weight) {
  if (!is_packed(weight) || !is_quantized(weight.dtype())) return 0;
  const std::int64_t matrices = weight.dim() == 3 ? weight.size(0) : 1;
  return matrices * Backend::of(weight).expert_bytes(weight) - byte_size(weight);
}

const StoredTensors& Ledger::tensors_read(const Weights& given) const {
  static const StoredTensors kNone;
  const auto& read = tensors ? tensors : WeightsImpl::of(given).tensors;
  return read ? *read : kNone;
}

Weights WeightsImpl::make(WeightsImpl impl) {
  if (!fits_f32(impl.dtype())) fail("dtype: expected f32, f16 or bf16, but got {}", impl.dtype());
  return Weights(std::make_shared<const WeightsImpl>(std::move(impl)));
}

Weights WeightsImpl::changed(const Weights& weights,
                             const std::function<void(WeightsImpl&)>& change) {
  WeightsImpl impl = of(weights);
  change(impl);
  return make(std::move(impl));
}

DType WeightsImpl::dtype() const {
  if (target.dtype) return *target.dtype;
  const DType usual = Backend::of(target.device).compute_dtype(stored);
  // Even without tensor cores for it, bf16 decodes twice as fast as f32, in half the memory.
  return usual == DType::f16 && wide_range ? DType::bf16 : usual;
}

const StoredTensor* WeightsImpl::find(std::string_view path) const {
  for (const StoredTensors* set : {replacements.get(), tensors.get()}) {
    if (set == nullptr) continue;
    if (const auto found = set->find(path); found != set->end()) return &found->second;
  }
  return nullptr;
}

FileWatch WeightsImpl::files() const {
  FileWatch all;
  if (!tensors || !(target.device.is_cpu() || on_host)) return all;
  for (const auto& [path, tensor] : *tensors) all.add(files_of(tensor));
  return all;
}

std::size_t WeightsImpl::fingerprint() const {
  constexpr std::int64_t kSampled = 32;
  constexpr std::int64_t kAnyColumns = 256;
  std::string traits;
  if (mix) traits = to_string(mix("model.layers.0.mlp.up_proj.weight", kAnyColumns).dtype);
  if (adapters) traits += adapters->traits();
  if (target.kv_codes) traits += to_string(*target.kv_codes);
  if (!tensors || is_unread) return std::hash<std::string>()(traits);
  for (const auto& [path, tensor] : *tensors) {
    traits += fmt::format("{} {} {}", path, tensor.dtype(), tensor.shape());
    if (tensor.shape().rank() != 1 || !fits_f32(tensor.dtype())) continue;
    for (const float value : tensor.read().slice(0, 0, kSampled).to_vector<float>())
      traits += fmt::format(" {}", value);
  }
  return std::hash<std::string>()(traits);
}

DType WeightsImpl::dtype_of(std::string_view path, std::int64_t columns) const {
  if (mix) return mix(path, columns).dtype;
  const StoredTensor* tensor = find(path);
  return tensor != nullptr ? tensor->dtype() : stored;
}

std::int64_t WeightsImpl::block_of(std::string_view name, std::int64_t columns) const {
  const std::string path = prefix + std::string(name);
  const StoredTensor* tensor = find(path);
  const DType before = tensor != nullptr ? tensor->dtype() : DType::f32;
  return std::max(block_size(before), block_size(dtype_of(path, columns)));
}

Weights map_weights(const std::function<StoredTensors()>& map, std::string source,
                    const LoadTarget& target) {
  const std::int64_t memory = Backend::of(target.device).free_memory();
  const auto tensors = std::make_shared<const StoredTensors>(map());
  return WeightsImpl::make(
      {tensors, nullptr, std::move(source), target, prevailing_dtype(*tensors), memory});
}

Weights map_weights(const std::filesystem::path& file, std::string source,
                    const LoadTarget& target) {
  return map_weights([&] { return as_stored(load_weight_file(file)); }, std::move(source), target);
}

Weights random_weights(DType stored, std::string source, const LoadTarget& target) {
  return WeightsImpl::make({nullptr, std::make_shared<RandomWeights>(), std::move(source), target,
                            stored, Backend::of(target.device).free_memory()});
}

Weights converted(const Weights& weights, Mix mix) {
  return WeightsImpl::changed(weights, [&](WeightsImpl& impl) { impl.mix = std::move(mix); });
}

Weights unread(const Weights& weights) {
  return WeightsImpl::changed(weights, [](WeightsImpl& impl) { impl.is_unread = true; });
}

Weights dry(const Weights& weights, const DryRun& run) {
  return WeightsImpl::changed(afresh(unread(weights)), [&](WeightsImpl& impl) {
    impl.target.device = run.device();
    SharedRanks& ranks = impl.target.ranks;
    if (ranks) ranks = std::make_shared<Ranks>(ranks->rank(), ranks->size());
  });
}

Weights afresh(const Weights& weights) {
  return WeightsImpl::changed(weights, [](WeightsImpl& impl) {
    impl.ledger = std::make_shared<Ledger>();
    if (impl.adapters && !impl.adapters->is_always_on)
      impl.ledger->adapters = std::ssize(impl.adapters->adapters);
  });
}

Weights::Weights(const TensorMap& tensors, const WeightsOptions& options)
    : Weights(map_weights([&] { return as_stored(tensors); }, "the model", target_of(options))) {}

Weights Weights::open(const std::filesystem::path& file, const WeightsOptions& options) {
  return map_weights(file, to_string(file), target_of(options));
}

Weights Weights::random(const WeightsOptions& options) {
  return random_weights(options.dtype.value_or(DType::f32), "the model", target_of(options));
}

Weights Weights::operator/(std::string_view name) const {
  return WeightsImpl::changed(*this,
                              [&](WeightsImpl& impl) { impl.prefix.append(name).push_back('.'); });
}

Weights Weights::adapted(const std::function<void(StoredTensors&)>& edit) const {
  if (!impl_->tensors) return *this;
  auto tensors = std::make_shared<StoredTensors>(*impl_->tensors);
  edit(*tensors);
  return WeightsImpl::changed(*this, [&](WeightsImpl& impl) {
    impl.tensors = std::move(tensors);
    impl.derivation.is_edited = true;
  });
}

Weights Weights::adapted(const StoredLayout& layout) const {
  if (!impl_->tensors) return *this;
  return WeightsImpl::changed(*this, [&](WeightsImpl& impl) {
    impl.tensors = std::make_shared<StoredTensors>(layout.applied_to(*impl.tensors, impl.source));
    if (impl.derivation.layout) impl.derivation.is_edited = true;
    impl.derivation.layout = std::make_shared<StoredLayout>(layout);
  });
}

Weights Weights::with_wide_range() const {
  return WeightsImpl::changed(*this, [](WeightsImpl& impl) { impl.wide_range = true; });
}

Weights Weights::for_many_tokens() const {
  return WeightsImpl::changed(*this, [](WeightsImpl& impl) { impl.many_tokens = true; });
}

Device Weights::device() const { return impl_->target.device; }
DType Weights::dtype() const { return impl_->dtype(); }
bool Weights::gradient_checkpointing() const { return impl_->target.gradient_checkpointing; }

bool Weights::contains(std::string_view name) const {
  return !impl_->tensors || impl_->find(impl_->prefix + std::string(name)) != nullptr;
}

bool Weights::stores(std::string_view name) const { return impl_->tensors && contains(name); }

Share Weights::share(std::int64_t whole, std::int64_t unit) const {
  if (whole < 1 || unit < 1)
    fail("{}share: expected positive sizes, but got {} and {}", impl_->prefix, whole, unit);
  const SharedRanks& ranks = impl_->target.ranks;
  return ranks ? Share::of(whole, ranks->rank(), ranks->size(), unit) : whole;
}

Pages Weights::pages(const PagesSpec& spec) const {
  PagesSpec whole = spec;
  whole.dtype = spec.dtype.value_or(dtype());
  check_state("pages", impl_->prefix, whole.row, *whole.dtype);
  if (spec.window < 0 || (spec.window > 0 && spec.over == Span::source)) {
    fail("{}pages: the window must be 0{}, but is {}", impl_->prefix,
         spec.over == Span::source ? " over a source" : " or more", spec.window);
  }
  whole.window = std::min(spec.window, kMaxContext);
  const std::lock_guard lock(impl_->ledger->mutex);
  std::vector<PagesSpec>& all = impl_->ledger->cache.pages;
  all.push_back(whole);
  return {impl_->ledger.get(), all.size() - 1};
}

State Weights::state(const Shape& shape, DType dtype) const {
  check_state("state", impl_->prefix, shape, dtype);
  const std::lock_guard lock(impl_->ledger->mutex);
  std::vector<CacheShape::Recurrent>& all = impl_->ledger->cache.states;
  all.push_back({shape, dtype});
  return {impl_->ledger.get(), all.size() - 1, shape, dtype};
}

nn::NamedTensors Weights::named_parameters() const {
  const std::lock_guard lock(impl_->ledger->mutex);
  return {impl_->ledger->parameters.begin(), impl_->ledger->parameters.end()};
}

Tensors Weights::parameters() const {
  Tensors tensors;
  for (const auto& [path, tensor] : named_parameters()) tensors.push_back(tensor);
  return tensors;
}

void Weights::refuse_unused(std::initializer_list<std::string_view> spare) const {
  if (!impl_->tensors) return;
  Ledger& ledger = *impl_->ledger;
  const std::lock_guard lock(ledger.mutex);
  std::vector<std::string_view> unused;
  for (const auto& entry : ledger.tensors_read(*this)) {
    const std::string& path = entry.first;
    const auto starts_path = [&](std::string_view start) { return path.starts_with(start); };
    if (!ledger.shapes.contains(path) && !is_buffer(path) &&
        std::ranges::none_of(spare, starts_path)) {
      unused.push_back(path);
    }
  }
  if (unused.empty()) return;
  fail(
      "{}: the config has no use for {} of the stored tensors, such as {}, so it describes another "
      "model; use the config that came with the weights, or remove those tensors",
      impl_->source, unused.size(), quote(unused.front()));
}

}  // namespace wick
