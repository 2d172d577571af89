#pragma once

// The CUDA kernels compile this file too, so it includes nothing.
namespace wick {

/// How one row of logits becomes a token. The steps are those of transformers, in its order.
///
/// The draw is by the Gumbel trick, so that it is the same on every device: of the tokens that the
/// filters keep, the one with the highest logit / temperature - log(-log1p(-u)) wins, where
/// u = uniform(split_mix(stream_key(seed, draw), token)). Ties go to the lowest id, and a NaN logit
/// counts as -inf.
struct SamplingRow {
  static constexpr int kWords = 14;
  /// A token's count is how often it was drawn, plus this if the prompt has it.
  static constexpr int kInPrompt = 1 << 30;

  /// Which tables and which outputs are this row's. A negative slot skips the row.
  int slot = -1;
  /// Whether the slot's mask rules tokens out, and whether its biases are added to the logits.
  int masked = 0;
  int biased = 0;
  /// Divides the positive logits, and multiplies the negative ones, of tokens with a count.
  float repeat_penalty = 1;
  /// Subtracted from the logits of tokens that were drawn: once, and for each time.
  float presence_penalty = 0;
  float frequency_penalty = 0;
  /// 0 takes the highest logit.
  float temperature = 0;
  /// Keeps the logits that are at least the k-th highest. 0 keeps all.
  int top_k = 0;
  /// Of those, keeps a token if the strictly likelier ones hold less than this share. The likeliest
  /// always stays.
  float top_p = 1;
  /// Keeps the tokens at least this many times as likely as the likeliest.
  float min_p = 0;
  unsigned seed_low = 0;
  unsigned seed_high = 0;
  /// How many tokens the sequence has drawn before.
  unsigned draw = 0;
  /// How many of the likeliest tokens to list.
  int listed = 0;

  constexpr bool has_penalty() const {
    return repeat_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0;
  }
  constexpr float penalized(float logit, int count) const {
    if (count == 0) return logit;
    const auto drawn = static_cast<float>(count % kInPrompt);
    return (logit > 0 ? logit / repeat_penalty : logit * repeat_penalty) -
           (drawn > 0 ? presence_penalty + drawn * frequency_penalty : 0);
  }
  constexpr unsigned long long seed() const { return (1ULL * seed_high << 32) | seed_low; }
};

static_assert(sizeof(SamplingRow) == sizeof(int) * SamplingRow::kWords);

}  // namespace wick
