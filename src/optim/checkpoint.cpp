#include "optim/checkpoint.h"

#include <charconv>
#include <optional>
#include <unordered_map>
#include <utility>

#include "core/fail.h"
#include "formats/safetensors_file.h"
#include "nn/registry.h"
#include "nn/state_loading.h"
#include "ops/random.h"
#include "optim/optimizer.h"
#include "runtime/placement.h"
#include "wick/autograd.h"

// docs/training.md describes the formats, which every later release has to read.
namespace wick {
namespace {

constexpr std::int64_t kFormatVersion = 2;
constexpr std::string_view kVersionKey = "wick.checkpoint";
constexpr std::string_view kStepKey = "wick.step";
constexpr std::string_view kSeedKey = "wick.random.seed";
constexpr std::string_view kDrawsKey = "wick.random.draws";
constexpr std::string_view kRankKey = "wick.random.rank";
constexpr std::string_view kValuesKey = "wick.model.values";
constexpr std::string_view kUserPrefix = "user.";
constexpr std::string_view kModelPrefix = "model.";
constexpr std::string_view kOptimizerPrefix = "optimizer.";

void add_section(auto& all, std::string_view prefix, const auto& section) {
  for (const auto& [name, value] : section) all.emplace(std::string(prefix) + name, value);
}

template <typename Map>
Map section_of(const Map& all, std::string_view prefix) {
  Map section;
  for (const auto& [name, value] : all) {
    if (name.starts_with(prefix)) section.emplace(name.substr(prefix.size()), value);
  }
  return section;
}

/// By names rather than places, a state fits however a program orders or groups its parameters.
/// A tied tensor goes by the lowest of its names, for the same reason.
std::vector<std::string> names_in(const nn::Module& model, const optim::Optimizer& optimizer,
                                  const std::filesystem::path& path) {
  std::unordered_map<nn::Identity, std::string> known;
  for (const auto& [name, tensor] : nn::Registry::of(model).state()) {
    std::string& lowest = known.try_emplace(nn::identity(tensor), name).first->second;
    lowest = std::min(lowest, name);
  }
  std::vector<std::string> names;
  for (const Tensor& parameter : optimizer.parameters()) {
    const auto found = known.find(nn::identity(parameter));
    if (found == known.end()) {
      fail("{}: the optimizer has a {} parameter that is not the model's; register it there", path,
           parameter.shape());
    }
    names.push_back(found->second);
  }
  return names;
}

int own_rank() { return Placement::from_environment().value_or(Placement()).rank; }

/// A stream that no program seeded belongs to the rank that saved it. If the others took it too,
/// all would draw the same batches and masks from then on.
struct SavedRandomState {
  void restore() const {
    if (!owner) return set_rng_state(state);
    if (is_owner) resume_entropy_stream(state);
  }

  RandomState state;
  std::optional<int> owner;
  bool is_owner = owner && *owner == own_rank();
};

class CheckpointFile {
 public:
  explicit CheckpointFile(const std::filesystem::path& path)
      : source_(to_string(path)), file_(safetensors::read(path, Backing::watched_file)) {
    if (!has(kVersionKey)) {
      fail("{}: not a checkpoint; read plain weights with load_safetensors and load_state_dict",
           source_);
    }
    if (version() < 1 || version() > kFormatVersion) {
      fail("{}: the checkpoint has format {}, but this release reads 1 to {}; use a newer one",
           source_, version(), kFormatVersion);
    }
  }

  std::int64_t version() const { return number<std::int64_t>(kVersionKey); }
  CheckpointInfo info() const {
    return {number<std::int64_t>(kStepKey), section_of(file_.metadata, kUserPrefix)};
  }
  SavedRandomState random_state() const {
    return {{number<std::uint64_t>(kSeedKey), number<std::uint64_t>(kDrawsKey)},
            has(kRankKey) ? std::optional(number<int>(kRankKey)) : std::nullopt};
  }
  ModelState model_state() const {
    return {section_of(file_.tensors, kModelPrefix),
            has(kValuesKey) ? file_.metadata.at(std::string(kValuesKey)) : ""};
  }
  void check_unchanged() const { file_.watch.check(); }
  TensorMap optimizer_state() const { return section_of(file_.tensors, kOptimizerPrefix); }

 private:
  bool has(std::string_view key) const { return file_.metadata.contains(std::string(key)); }

  template <typename T>
  T number(std::string_view key) const {
    const auto found = file_.metadata.find(std::string(key));
    if (found == file_.metadata.end())
      fail("{}: the checkpoint is damaged: it lacks {}", source_, key);
    const std::string& text = found->second;
    T value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc{} || end != text.data() + text.size()) {
      fail("{}: the checkpoint is damaged: {} must be an integer, but is {}", source_, key,
           quote(text));
    }
    return value;
  }

  std::string source_;
  safetensors::File file_;
};

}  // namespace

void save_checkpoint_with(const std::filesystem::path& path, const nn::Module& model,
                          const ModelState& state, const optim::Optimizer& optimizer,
                          const CheckpointInfo& info) {
  TensorMap tensors;
  add_section(tensors, kModelPrefix, state.tensors);
  add_section(tensors, kOptimizerPrefix,
              optim::Groups::of(optimizer).save(names_in(model, optimizer, path)));
  const RandomState random = get_rng_state();
  std::map<std::string, std::string> metadata;
  metadata.emplace(kVersionKey, std::to_string(kFormatVersion));
  metadata.emplace(kStepKey, std::to_string(info.step));
  metadata.emplace(kSeedKey, std::to_string(random.seed));
  metadata.emplace(kDrawsKey, std::to_string(random.draws));
  if (is_seeded_by_entropy()) metadata.emplace(kRankKey, std::to_string(own_rank()));
  if (!state.values.empty()) metadata.emplace(kValuesKey, state.values);
  add_section(metadata, kUserPrefix, info.metadata);
  const NoGrad unrecorded;
  save_safetensors(path, tensors, metadata);
}

CheckpointInfo load_checkpoint_with(const std::filesystem::path& path, const nn::Module& model,
                                    const ModelLoader& load_model, optim::Optimizer* optimizer) {
  const CheckpointFile file(path);
  const auto restore_model = [&] {
    file.check_unchanged();
    const ModelState state = file.model_state();
    if (load_model && file.version() > 1) {
      load_model(state);
    } else {
      nn::StateLoading(model, state.tensors, /*strict=*/true, to_string(path)).apply();
    }
    file.check_unchanged();
  };
  CheckpointInfo info = file.info();
  if (optimizer == nullptr) {
    restore_model();
    return info;
  }
  const SavedRandomState random = file.random_state();
  optim::Groups& groups = optim::Groups::of(*optimizer);
  optim::Groups loaded =
      groups.with_state(file.optimizer_state(), names_in(model, *optimizer, path), to_string(path));
  // The last of the checks, and the first of the changes.
  restore_model();
  groups = std::move(loaded);
  random.restore();
  return info;
}

void save_checkpoint(const std::filesystem::path& path, const nn::Module& model,
                     const optim::Optimizer& optimizer, const CheckpointInfo& info) {
  const nn::NamedTensors tensors = nn::distinct(nn::Registry::of(model).state());
  save_checkpoint_with(path, model, {TensorMap(tensors.begin(), tensors.end())}, optimizer, info);
}

CheckpointInfo load_checkpoint(const std::filesystem::path& path, const nn::Module& model,
                               optim::Optimizer& optimizer) {
  return load_checkpoint_with(path, model, {}, &optimizer);
}

CheckpointInfo load_checkpoint(const std::filesystem::path& path, const nn::Module& model) {
  return load_checkpoint_with(path, model, {}, nullptr);
}

CheckpointInfo read_checkpoint_info(const std::filesystem::path& path) {
  return CheckpointFile(path).info();
}

}  // namespace wick
