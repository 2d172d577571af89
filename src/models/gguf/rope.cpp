#include "models/gguf/rope.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"

namespace wick::gguf {
namespace {

using namespace limits;

constexpr std::string_view kBase = "rope.freq_base";
constexpr std::string_view kWindowBase = "rope.freq_base_swa";
constexpr std::string_view kTurning = "rope.dimension_count";
constexpr std::string_view kKind = "rope.scaling.type";
constexpr std::string_view kStretch = "rope.scaling.factor";
constexpr std::string_view kOldStretch = "rope.scale_linear";
constexpr std::string_view kGain = "rope.scaling.attn_factor";
constexpr std::string_view kOriginal = "rope.scaling.original_context_length";
constexpr std::string_view kHighTurns = "rope.scaling.yarn_beta_fast";
constexpr std::string_view kLowTurns = "rope.scaling.yarn_beta_slow";

constexpr std::string_view kFactors = "rope_freqs.weight";
constexpr std::string_view kShortFactors = "rope_factors_short.weight";
constexpr std::string_view kLongFactors = "rope_factors_long.weight";

constexpr double kUsualBase = 10000;
constexpr double kUsualLowTurns = 1;
constexpr double kUsualHighTurns = 32;

using Scaling = decltype(Rope::scaling);

/// 0 stands for a factor that is left out.
double read_stretch(const KeyReader& keys) {
  const std::string_view key = keys.has(kStretch) ? kStretch : kOldStretch;
  return keys.number(key, {0, kFactor.max}, 0) == 0 ? 1 : keys.number(key, kFactor);
}

/// The factors in a tensor, times `stretch`.
std::vector<float> read_factors(const KeyReader& keys, const TensorMap& tensors,
                                std::string_view name, std::int64_t pairs, double stretch) {
  const auto tensor = tensors.find(name);
  std::vector<float> factors;
  if (tensor != tensors.end() && tensor->second.shape() == Shape{pairs}) {
    factors = tensor->second.to_vector<float>();
  }
  const auto is_usable = [](float factor) { return factor > 0 && std::isfinite(factor); };
  if (factors.empty() || !std::ranges::all_of(factors, is_usable)) {
    fail("{}: tensor {} must hold {} positive numbers; download or convert the model again",
         keys.metadata().source(), quote(name), pairs);
  }
  for (float& factor : factors) factor *= static_cast<float>(stretch);
  return factors;
}

Scaling read_scaling(const KeyReader& keys, const TensorMap& tensors, std::int64_t pairs,
                     std::int64_t context) {
  const std::string_view kind = keys.metadata().text(keys[kKind]).value_or("linear");
  const double stretch = kind == "none" ? 1 : read_stretch(keys);
  const double gain = keys.number(kGain, kFactor, 1);
  const std::int64_t original = keys.integer(kOriginal, kPositions, context);
  const bool is_long =
      kind == "longrope" || tensors.contains(kLongFactors) || tensors.contains(kShortFactors);
  const auto factors = [&](std::string_view name) {
    return read_factors(keys, tensors, name, pairs, stretch);
  };

  if (kind == "yarn" && !is_long && !tensors.contains(kFactors)) {
    return Rope::Yarn{.factor = stretch,
                      .original_context = static_cast<double>(original),
                      .low_turns = keys.number(kLowTurns, kFactor, kUsualLowTurns),
                      .high_turns = keys.number(kHighTurns, kFactor, kUsualHighTurns),
                      .magnitude = gain * Rope::Yarn::magnitude_for(stretch)};
  }
  if (kind != "none" && kind != "linear" && kind != "longrope") {
    keys.refuse(kKind, fmt::format("is {}, which is not supported; use a model with none, linear, "
                                   "longrope, or yarn without a tensor of factors",
                                   quote(kind)));
  }
  if (is_long) return Rope::Long{factors(kShortFactors), factors(kLongFactors), original, gain};
  if (gain != 1) keys.refuse(kGain, "is supported only with yarn and longrope; use another model");
  if (tensors.contains(kFactors)) return Rope::Factors{factors(kFactors)};
  return stretch == 1 ? Scaling() : Rope::Linear{stretch};
}

/// Writes one kind of scaling.
struct ScalingWriter {
  void operator()(const Rope::Unscaled& /*scaling*/) const {}

  /// GGUF has no key for it, and within the context that the file states it changes nothing.
  void operator()(const Rope::Dynamic& /*scaling*/) const {}

  void operator()(const Rope::Linear& scaling) const {
    keys.set(kKind, "linear");
    keys.number(kStretch, scaling.factor);
  }

  void operator()(const Rope::Yarn& scaling) const {
    if (!scaling.truncate) keys.refuse("YaRN without truncation");
    keys.set(kKind, "yarn");
    keys.number(kStretch, scaling.factor);
    keys.integer(kOriginal, std::llround(scaling.original_context));
    keys.number(kGain, scaling.magnitude / Rope::Yarn::magnitude_for(scaling.factor));
    if (scaling.high_turns == kUsualHighTurns && scaling.low_turns == kUsualLowTurns) return;
    keys.number(kHighTurns, scaling.high_turns);
    keys.number(kLowTurns, scaling.low_turns);
    keys.warn_if_run_elsewhere(scaling.high_turns != kUsualHighTurns ? kHighTurns : kLowTurns);
  }

  /// Only its effect on each frequency is kept.
  void operator()(const Rope::Llama3& /*scaling*/) const {
    const auto frequencies = [&](const Rope& rope) {
      return rope.rotation(config.head_dim, Device::cpu()).inverse_frequencies.to_vector<float>();
    };
    std::vector<float> factors =
        frequencies({.theta = config.rope.theta, .turning = config.rope.turning});
    std::ranges::transform(factors, frequencies(config.rope), factors.begin(), std::divides());
    (*this)(Rope::Factors{factors});
  }

  void operator()(const Rope::Factors& scaling) const {
    if (!Architecture::of(config).has_rope_factors) keys.refuse("llama3 rope scaling");
    add(kFactors, scaling.factors);
  }

  void operator()(const Rope::Long& scaling) const {
    const Architecture& architecture = Architecture::of(config);
    if (!architecture.has_long_rope) keys.refuse("LongRoPE");
    // Only where it has to tell two kinds of factors apart, as older readers lack this value.
    if (architecture.has_rope_factors) keys.set(kKind, "longrope");
    keys.integer(kOriginal, scaling.original_context);
    keys.number(kGain, scaling.magnitude);
    add(kShortFactors, scaling.short_factors);
    add(kLongFactors, scaling.long_factors);
  }

  void add(std::string_view name, const std::vector<float>& factors) const {
    tensors.emplace(name, Tensor::from(factors, {std::ssize(factors)}));
  }

  const KeyWriter& keys;
  const DecoderConfig& config;
  TensorMap& tensors;
};

}  // namespace

void read_ropes(const KeyReader& keys, const TensorMap& tensors, DecoderConfig& config) {
  const std::int64_t turning = keys.integer(kTurning, {2, config.head_dim}, config.head_dim);
  if (turning % 2 != 0) {
    keys.refuse(kTurning, fmt::format("must be even, but is {}; convert the model again", turning));
  }
  // With two ropes, the usual base is the window's, and would be wrong for the other layers.
  const auto usual = config.window_rope ? std::nullopt : std::optional(kUsualBase);
  config.rope = {.theta = keys.number(kBase, kTheta, usual),
                 .scaling = read_scaling(keys, tensors, turning / 2, config.context),
                 .turning = turning < config.head_dim ? std::optional(turning) : std::nullopt};
  if (config.window_rope) {
    config.window_rope =
        Rope{.theta = keys.number(kWindowBase, kTheta, kUsualBase), .turning = config.rope.turning};
  }
}

TensorMap write_ropes(const KeyWriter& keys, const DecoderConfig& config) {
  keys.integer(kTurning, config.rope.turning.value_or(config.head_dim));
  keys.number(kBase, config.rope.theta);
  if (const std::optional<Rope>& rope = config.window_rope) {
    if (!std::holds_alternative<Rope::Unscaled>(rope->scaling)) {
      keys.refuse("a scaled rope in the layers with a window");
    }
    keys.number(kWindowBase, rope->theta);
  }
  TensorMap tensors;
  std::visit(ScalingWriter{keys, config, tensors}, config.rope.scaling);
  return tensors;
}

bool is_rope_tensor(std::string_view name) {
  return name == kFactors || name == kShortFactors || name == kLongFactors;
}

}  // namespace wick::gguf
