#include "wick/checkpoint.h"

#include <charconv>
#include <unordered_map>

#include "core/fail.h"
#include "formats/safetensors_file.h"
#include "training/optimizer.h"
#include "training/registry.h"
#include "training/state_loading.h"
#include "wick/autograd.h"
#include "wick/random.h"

// docs/training.md describes the format, which every later release has to read.
namespace wick {
namespace {

constexpr std::int64_t kFormatVersion = 1;
constexpr std::string_view kVersionKey = "wick.checkpoint";
constexpr std::string_view kStepKey = "wick.step";
constexpr std::string_view kSeedKey = "wick.random.seed";
constexpr std::string_view kDrawsKey = "wick.random.draws";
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

class CheckpointFile {
 public:
  explicit CheckpointFile(const std::filesystem::path& path)
      : source_(to_string(path)), file_(safetensors::read(path)) {
    if (!file_.metadata.contains(std::string(kVersionKey))) {
      fail("{}: not a checkpoint; read plain weights with load_safetensors and load_state_dict",
           source_);
    }
    if (const auto version = number<std::int64_t>(kVersionKey); version != kFormatVersion) {
      fail("{}: the checkpoint has format {}, but this release reads format {}; use a newer one",
           source_, version, kFormatVersion);
    }
  }

  CheckpointInfo info() const {
    return {number<std::int64_t>(kStepKey), section_of(file_.metadata, kUserPrefix)};
  }
  RandomState random_state() const {
    return {number<std::uint64_t>(kSeedKey), number<std::uint64_t>(kDrawsKey)};
  }
  nn::StateLoading weights_for(const nn::Module& model) const {
    return {model, section_of(file_.tensors, kModelPrefix), /*strict=*/true, source_};
  }
  TensorMap optimizer_state() const { return section_of(file_.tensors, kOptimizerPrefix); }

 private:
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

void save_checkpoint(const std::filesystem::path& path, const nn::Module& model,
                     const optim::Optimizer& optimizer, const CheckpointInfo& info) {
  TensorMap tensors;
  add_section(tensors, kModelPrefix, nn::distinct(nn::Registry::of(model).state()));
  add_section(tensors, kOptimizerPrefix,
              optim::Groups::of(optimizer).save(names_in(model, optimizer, path)));
  const RandomState random = get_rng_state();
  std::map<std::string, std::string> metadata;
  metadata.emplace(kVersionKey, std::to_string(kFormatVersion));
  metadata.emplace(kStepKey, std::to_string(info.step));
  metadata.emplace(kSeedKey, std::to_string(random.seed));
  metadata.emplace(kDrawsKey, std::to_string(random.draws));
  add_section(metadata, kUserPrefix, info.metadata);
  const NoGrad unrecorded;
  save_safetensors(path, tensors, metadata);
}

CheckpointInfo load_checkpoint(const std::filesystem::path& path, const nn::Module& model,
                               optim::Optimizer& optimizer) {
  const CheckpointFile file(path);
  CheckpointInfo info = file.info();
  const RandomState random = file.random_state();
  const nn::StateLoading weights = file.weights_for(model);
  // The last of the checks, and the first of the changes.
  optim::Groups::of(optimizer).load(file.optimizer_state(), names_in(model, optimizer, path),
                                    to_string(path));
  weights.apply();
  set_rng_state(random);
  return info;
}

CheckpointInfo load_checkpoint(const std::filesystem::path& path, const nn::Module& model) {
  const CheckpointFile file(path);
  CheckpointInfo info = file.info();
  file.weights_for(model).apply();
  return info;
}

CheckpointInfo read_checkpoint_info(const std::filesystem::path& path) {
  return CheckpointFile(path).info();
}

}  // namespace wick
