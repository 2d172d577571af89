#include "nn/heads.h"

#include <array>

#include "core/tape.h"
#include "nn/initial_values.h"
#include "nn/weights.h"
#include "wick/ops.h"

namespace wick {

void check_heads(std::string_view layer, const Weights& weights, std::int64_t heads,
                 std::int64_t kv_heads, std::int64_t head_dim) {
  nn::check_size(layer, "heads", heads, 1);
  nn::check_size(layer, "kv_heads", kv_heads, 1);
  nn::check_size(layer, "head_dim", head_dim, 1);
  if (heads % kv_heads != 0) {
    fail("{}: kv_heads must divide the {} heads, but is {}", layer, heads, kv_heads);
  }
  const int ranks = ranks_of(weights) ? ranks_of(weights)->size() : 1;
  if (heads % ranks != 0 || (kv_heads % ranks != 0 && ranks % kv_heads != 0)) {
    throw Indivisible(fmt::format("{} heads and {} KV heads", heads, kv_heads));
  }
}

Heads Heads::rotated(const Tensor& positions, const Rotation& rotation,
                     const HeadNorms* norms) const {
  if (norms != nullptr && is_recorded(q, k, v, norms->q.weight, norms->k.weight)) {
    return Heads{normalize_heads(q, norms->q), normalize_heads(k, norms->k), v}.rotated(
        positions, rotation, nullptr);
  }
  Recording step("rotate", q, k, v);
  if (step) {
    step.add([inputs = std::array{Input(q), Input(k), Input(v)}, positions = Saved(positions),
              rotation](Flow& flow) {
      // A rotation's transpose turns the other way.
      const Heads back = Heads{flow.gradient(0), flow.gradient(1), flow.gradient(2)}.rotated(
          *positions, {-rotation.inverse_frequencies, rotation.magnitude}, nullptr);
      for (int i = 0; const Tensor& part : {back.q, back.k, back.v}) {
        if (const Input& input = inputs[i++]) flow.add(input, part);
      }
    });
  }
  // One kernel does it all if it is given a cache: here, a single page with a row for each token.
  const auto page = [&] { return Tensor::empty(k.shape(), k.dtype(), k.device()).unsqueeze(0); };
  const CacheWrite cache{page(), page(), arange(k.size(0), DType::i32, k.device())};
  return {step.result(fast::rotate_and_cache(q, k, v, positions, rotation, cache, norms)),
          step.result(cache.keys.squeeze(0)), step.result(cache.values.squeeze(0))};
}

}  // namespace wick
