#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "models/gguf.h"
#include "wick/error.h"

namespace wick::gguf {
namespace {

using namespace limits;

constexpr std::string_view kBase = "rope.freq_base";
constexpr std::string_view kWindowBase = "rope.freq_base_swa";
constexpr std::string_view kKind = "rope.scaling.type";
constexpr std::string_view kStretch = "rope.scaling.factor";
constexpr std::string_view kOldStretch = "rope.scale_linear";
constexpr std::string_view kGain = "rope.scaling.attn_factor";
constexpr std::string_view kTruncates = "rope.scaling.yarn_truncate";
constexpr std::string_view kHighTurns = "rope.scaling.yarn_beta_fast";
constexpr std::string_view kLowTurns = "rope.scaling.yarn_beta_slow";

constexpr std::string_view kFactors = "rope_freqs.weight";
constexpr std::string_view kShortFactors = "rope_factors_short.weight";
constexpr std::string_view kLongFactors = "rope_factors_long.weight";

constexpr double kUsualLowTurns = 1;
constexpr double kUsualHighTurns = 32;

using Scaling = decltype(Rope::scaling);

/// 0 stands for a factor that is left out.
double read_stretch(const Config& keys) {
  const std::string_view key = keys.has(kStretch) ? kStretch : kOldStretch;
  return keys.number(key, {0, kFactor.max}, 0) == 0 ? 1 : keys.number(key, kFactor);
}

/// The factors in a tensor, times `stretch`.
std::vector<float> read_factors(const Contents& file, std::string_view name, std::int64_t pairs,
                                double stretch) {
  const TensorMap& tensors = file.tensors;
  const auto tensor = tensors.find(name);
  std::vector<float> factors;
  if (tensor != tensors.end() && tensor->second.shape() == Shape{pairs}) {
    factors = tensor->second.to_vector<float>();
  }
  const auto is_usable = [](float factor) { return factor > 0 && std::isfinite(factor); };
  if (factors.empty() || !std::ranges::all_of(factors, is_usable)) {
    throw Error(fmt::format(
        "{}: tensor \"{}\" must hold {} positive numbers; download or convert the model again",
        file.source, name, pairs));
  }
  for (float& factor : factors) factor *= static_cast<float>(stretch);
  return factors;
}

Scaling read_scaling(const Contents& file, std::int64_t pairs, std::int64_t context,
                     RopeFeatures allowed) {
  const Config& keys = file.keys;
  const TensorMap& tensors = file.tensors;
  const std::string kind = keys.text(kKind, "linear");
  const double stretch = kind == "none" ? 1 : read_stretch(keys);
  const double gain = keys.number(kGain, kFactor, 1);
  const std::int64_t original = keys.integer(kOriginalContext, kPositions, context);
  const bool is_long =
      kind == "longrope" || tensors.contains(kLongFactors) || tensors.contains(kShortFactors);
  const auto factors = [&](std::string_view name) {
    return read_factors(file, name, pairs, stretch);
  };

  if (kind == "yarn" && !is_long && !tensors.contains(kFactors)) {
    return Rope::Yarn{.factor = stretch,
                      .original_context = static_cast<double>(original),
                      .low_turns = keys.number(kLowTurns, kFactor, kUsualLowTurns),
                      .high_turns = keys.number(kHighTurns, kFactor, kUsualHighTurns),
                      .magnitude = gain * Rope::Yarn::magnitude_for(stretch),
                      .truncate = keys.flag(kTruncates, !allowed.untruncated_yarn)};
  }
  if (kind != "none" && kind != "linear" && kind != "longrope") {
    keys.unsupported(kKind, kind, "none, linear, longrope, or yarn without a tensor of factors");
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
    out.set(kKind, "linear");
    out.number(kStretch, scaling.factor);
  }

  void operator()(const Rope::Yarn& scaling) const {
    if (!scaling.truncate && !allowed.untruncated_yarn) out.refuse("YaRN without truncation");
    if (allowed.untruncated_yarn) out.set(kTruncates, scaling.truncate);
    if (!scaling.truncate) out.ignored_elsewhere.push_back(kTruncates);
    out.set(kKind, "yarn");
    out.number(kStretch, scaling.factor);
    out.integer(kOriginalContext, std::llround(scaling.original_context));
    out.number(kGain, scaling.magnitude / Rope::Yarn::magnitude_for(scaling.factor));
    if (scaling.high_turns == kUsualHighTurns && scaling.low_turns == kUsualLowTurns) return;
    out.number(kHighTurns, scaling.high_turns);
    out.number(kLowTurns, scaling.low_turns);
    out.ignored_elsewhere.push_back(scaling.high_turns != kUsualHighTurns ? kHighTurns : kLowTurns);
  }

  /// Only its effect on each frequency is kept.
  void operator()(const Rope::Llama3& /*scaling*/) const {
    const auto frequencies = [&](const Rope& which) {
      return which.rotation(head_dim, Device::cpu()).inverse_frequencies.to_vector<float>();
    };
    std::vector<float> factors = frequencies({.theta = rope.theta, .turning = rope.turning});
    std::ranges::transform(factors, frequencies(rope), factors.begin(), std::divides());
    (*this)(Rope::Factors{factors});
  }

  void operator()(const Rope::Factors& scaling) const {
    if (!allowed.factors) out.refuse("llama3 rope scaling");
    add(kFactors, scaling.factors);
  }

  void operator()(const Rope::Long& scaling) const {
    if (!allowed.long_factors) out.refuse("LongRoPE");
    // Only where it has to tell two kinds of factors apart, as older readers lack this value.
    if (allowed.factors) out.set(kKind, "longrope");
    out.integer(kOriginalContext, scaling.original_context);
    out.number(kGain, scaling.magnitude);
    add(kShortFactors, scaling.short_factors);
    add(kLongFactors, scaling.long_factors);
  }

  void add(std::string_view name, const std::vector<float>& factors) const {
    out.tensors.emplace(name, Tensor::from(factors, {std::ssize(factors)}));
  }

  Description& out;
  const Rope& rope;
  std::int64_t head_dim;
  RopeFeatures allowed;
};

}  // namespace

Rope read_rope(const Contents& file, std::int64_t head_dim, std::int64_t context,
               RopeFeatures allowed, std::optional<double> usual_theta) {
  const Config& keys = file.keys;
  const std::int64_t turning = keys.integer(kRopeSize, {2, head_dim}, head_dim);
  if (turning % 2 != 0) {
    keys.refuse(kRopeSize,
                fmt::format("must be even, but is {}; convert the model again", turning));
  }
  return {.theta = keys.number(kBase, kTheta, usual_theta),
          .scaling = read_scaling(file, turning / 2, context, allowed),
          .turning = turning < head_dim ? std::optional(turning) : std::nullopt};
}

void write_rope(Description& out, const Rope& rope, std::int64_t head_dim, RopeFeatures allowed) {
  out.integer(kRopeSize, rope.turning.value_or(head_dim));
  out.number(kBase, rope.theta);
  std::visit(ScalingWriter{out, rope, head_dim, allowed}, rope.scaling);
}

Rope read_window_rope(const Config& keys, const Rope& rope) {
  return {.theta = keys.number(kWindowBase, kTheta, kUsualTheta), .turning = rope.turning};
}

void write_window_rope(Description& out, const Rope& rope) {
  if (!std::holds_alternative<Rope::Unscaled>(rope.scaling)) {
    out.refuse("a scaled rope in the layers with a window");
  }
  out.number(kWindowBase, rope.theta);
}

bool is_spare(std::string_view name) {
  // Ollama's files include the image encoder, and old ones a buffer.
  return name == kFactors || name == kShortFactors || name == kLongFactors ||
         name.starts_with("v.") || name.starts_with("mm.") ||
         name.find(".attn_rot_embd") != std::string_view::npos;
}

}  // namespace wick::gguf
