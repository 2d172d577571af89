#include "models/sharding.h"

#include <algorithm>

#include "core/fail.h"

namespace wick {
namespace {

struct MlpGrain {
  std::int64_t width;
  /// The least that a share can be.
  std::int64_t block;
};

MlpGrain mlp_grain(const DecoderConfig& config, const Weights& mlp, std::int64_t layer) {
  if (!config.has_experts_in(layer)) {
    return {config.mlp_width, mlp.block_of("down_proj.weight", config.mlp_width)};
  }
  const std::int64_t width = config.experts->mlp_width;
  const bool is_stacked = mlp.contains("experts.down_proj.weight");
  return {
      width,
      mlp.block_of(is_stacked ? "experts.down_proj.weight" : "experts.0.down_proj.weight", width)};
}

void check_divides(const DecoderConfig& config, int ranks, std::int64_t most_pieces) {
  std::vector<std::int64_t> counts;
  for (std::int64_t n = 1; n <= std::min({config.heads, config.vocabulary, most_pieces}); ++n) {
    const bool divides_keys = config.kv_heads % n == 0 || n % config.kv_heads == 0;
    if (config.heads % n == 0 && divides_keys) counts.push_back(n);
  }
  if (std::ranges::count(counts, ranks) > 0) return;
  fail(
      "the model does not divide among {} ranks, as it has {} heads and {} KV heads{}; these "
      "counts "
      "would work: {}",
      ranks, config.heads, config.kv_heads,
      ranks > most_pieces ? fmt::format(", and MLPs of only {} blocks", most_pieces) : "",
      listed(counts, ", ", [](std::int64_t n) { return std::to_string(n); }));
}

}  // namespace

void check_rank_count(const DecoderConfig& config, int ranks) {
  check_divides(config, ranks, Placement::kMaxRanks);
}

void check_rank_count(const DecoderConfig& config, const Weights& standard) {
  if (!standard.ranks()) return;
  std::int64_t most_pieces = Placement::kMaxRanks;
  for (std::int64_t i = 0; i < std::ssize(config.windows); ++i) {
    const auto [width, block] =
        mlp_grain(config, standard / fmt::format("model.layers.{}.mlp", i), i);
    most_pieces = std::min(most_pieces, ceil_div(width, block));
  }
  check_divides(config, standard.ranks()->size(), most_pieces);
}

Share mlp_share(const DecoderConfig& config, const Weights& mlp, std::int64_t layer) {
  // The kernels for floats are fastest on rows of whole cache lines.
  constexpr std::int64_t kFastUnit = 64;
  const auto [width, block] = mlp_grain(config, mlp, layer);
  const bool is_wide = mlp.ranks() && width >= 16 * kFastUnit * mlp.ranks()->size();
  return mlp.share(width, is_wide ? std::max(block, kFastUnit) : block);
}

}  // namespace wick
