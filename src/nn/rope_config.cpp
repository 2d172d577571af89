#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "wick/rope.h"

namespace wick {
namespace {

using limits::kFactor;
using limits::kPositions;
using limits::kTheta;

constexpr std::string_view kShare = "partial_rotary_factor";

Rope::Llama3 read_llama3(const Config& json, double original_context) {
  const Rope::Llama3 scaling{.factor = json.number("factor", kFactor),
                             .original_context = original_context,
                             .low_turns = json.number("low_freq_factor", kFactor),
                             .high_turns = json.number("high_freq_factor", kFactor)};
  if (scaling.high_turns < scaling.low_turns) {
    json.refuse("high_freq_factor", "is below low_freq_factor; correct them");
  }
  return scaling;
}

Rope::Yarn read_yarn(const Config& json, double original_context, double context) {
  // As in transformers, 0 stands for a value that is left out.
  const auto nonzero = [&](std::string_view key, double fallback) {
    return json.number(key, {0, kFactor.max}, 0) == 0 ? fallback : json.number(key, kFactor);
  };
  const double factor = json.number("factor", kFactor, context / original_context);
  const auto gain = [&](double rate) { return Rope::Yarn::magnitude_for(factor, rate); };
  const double above = nonzero("mscale", 0);
  const double below = nonzero("mscale_all_dim", 0);
  const double magnitude = above > 0 && below > 0 ? gain(above) / gain(below) : gain(1);
  return {.factor = factor,
          .original_context = original_context,
          .low_turns = nonzero("beta_slow", 1),
          .high_turns = nonzero("beta_fast", 32),
          .magnitude = json.number("attention_factor", kFactor, magnitude),
          .truncate = json.flag("truncate", true)};
}

Rope::Long read_long(const Config& json, std::int64_t original_context, double context,
                     std::int64_t pairs) {
  const auto factors = [&](std::string_view key) {
    std::vector<float> values;
    for (const double value : json.numbers(key, kFactor))
      values.push_back(static_cast<float>(value));
    if (std::ssize(values) != pairs) {
      json.refuse(key, fmt::format("has {} entries for {} pairs of rotated elements; correct it",
                                   values.size(), pairs));
    }
    return values;
  };
  const auto original = static_cast<double>(original_context);
  const double factor = json.number("factor", kFactor, context / original);
  return {.short_factors = factors("short_factor"),
          .long_factors = factors("long_factor"),
          .original_context = original_context,
          .magnitude = json.number("attention_factor", kFactor,
                                   Rope::Long::magnitude_for(factor, original))};
}

/// Only the fastest pairs turn, at the frequencies that they would have if all did.
Rope::Factors read_proportional(const Config& json, std::int64_t head_dim) {
  const double share = json.number(kShare, {0, 1}, 1);
  std::vector<float> factors(static_cast<std::size_t>(share * static_cast<double>(head_dim) / 2),
                             static_cast<float>(json.number("factor", kFactor, 1)));
  factors.resize(head_dim / 2, Rope::Factors::kStill);
  return {factors};
}

/// Where the settings of one rope may stand, from the first choice to the last.
struct Sources {
  const Config& holder_of(std::string_view key) const {
    if (scaling.has(key)) return scaling;
    return parameters.has(key) ? parameters : model;
  }

  const Config& scaling;
  const Config& parameters;
  const Config& model;
};

std::optional<std::int64_t> read_turning(const Sources& sources, std::int64_t head_dim,
                                         const RopeDefaults& defaults) {
  const Config& json = sources.holder_of(kShare);
  const double share = json.number(kShare, {0, 1}, defaults.turning_share);
  if (share == 1) return std::nullopt;
  if (!defaults.may_be_partial) json.unsupported(kShare, fmt::format("{}", share), "a factor of 1");
  const auto turning = static_cast<std::int64_t>(static_cast<double>(head_dim) * share);
  if (turning % 2 != 0) {
    json.refuse(kShare,
                fmt::format("rotates {} elements, which do not pair up; correct it", turning));
  }
  return turning;
}

Rope read_rope(const Sources& sources, std::int64_t head_dim, const RopeDefaults& defaults,
               std::string_view old_theta_key) {
  const Config& scaling = sources.scaling;
  const Config& theta = sources.holder_of("rope_theta");
  Rope rope{.theta = theta.number(&theta == &sources.model ? old_theta_key : "rope_theta", kTheta,
                                  defaults.theta)};
  const std::string_view kind_key = scaling.spelling({"rope_type", "type"});
  const std::string kind = scaling.text(kind_key, "default");
  if (kind == "proportional") return {rope.theta, read_proportional(scaling, head_dim)};
  rope.turning = read_turning(sources, head_dim, defaults);

  const std::int64_t longest =
      sources.model.integer("max_position_embeddings", kPositions, defaults.context);
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  const std::int64_t original = (sources.model.has(kOriginal) ? sources.model : scaling)
                                    .integer(kOriginal, kPositions, longest);
  const auto context = static_cast<double>(longest);
  if (kind == "longrope" || kind == "su" || (kind == "yarn" && defaults.yarn_means_long)) {
    rope.scaling = read_long(scaling, original, context, rope.turning.value_or(head_dim) / 2);
  } else if (kind == "linear") {
    rope.scaling = Rope::Linear{scaling.number("factor", kFactor)};
  } else if (kind == "dynamic") {
    rope.scaling = Rope::Dynamic{scaling.number("factor", kFactor), longest};
  } else if (kind == "llama3") {
    rope.scaling = read_llama3(scaling, static_cast<double>(original));
  } else if (kind == "yarn") {
    rope.scaling = read_yarn(scaling, static_cast<double>(original), context);
  } else if (kind != "default") {
    scaling.unsupported(kind_key, kind,
                        "default, linear, dynamic, llama3, yarn, longrope or proportional");
  }
  return rope;
}

}  // namespace

Config Rope::scaling_in(const Config& config, std::string_view layer_type) {
  // transformers 5 writes rope_parameters. An old rope_scaling beside it was added later, and wins.
  if (Config old = config.object("rope_scaling"); !old.empty()) return old;
  const Config parameters = config.object("rope_parameters");
  return layer_type.empty() ? parameters : parameters.object(layer_type);
}

Rope Rope::read(const Config& config, std::int64_t head_dim, const RopeDefaults& defaults) {
  Config parameters = config.object("rope_parameters");
  if (defaults.layer_type == "sliding_attention") {
    const Config sliding = parameters.object(defaults.layer_type);
    Rope rope = read_rope({sliding, sliding, config}, head_dim, defaults, "rope_local_base_freq");
    if (rope.short_context()) {
      parameters.unsupported(defaults.layer_type,
                             sliding.text(sliding.spelling({"rope_type", "type"}), ""),
                             "another rope in those layers");
    }
    return rope;
  }
  if (!defaults.layer_type.empty()) parameters = parameters.object(defaults.layer_type);
  const Config scaling = scaling_in(config, defaults.layer_type);
  for (const std::string_view key : {"full_attention", "sliding_attention"}) {
    if (scaling.has(key))
      scaling.refuse(key, "is not supported; use a model with one rope for all layers");
  }
  return read_rope({scaling, parameters, config}, head_dim, defaults, "rope_theta");
}

}  // namespace wick
