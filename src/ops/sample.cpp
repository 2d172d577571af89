#include <cstddef>
#include <limits>
#include <utility>

#include "core/arithmetic.h"
#include "core/backend.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "ops/arguments.h"
#include "ops/fused.h"
#include "ops/indexing.h"

namespace wick {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr float kLeastNormal = std::numeric_limits<float>::min();

/// The fields of SamplingRow, each as a column: [rows, 1].
struct SamplingColumns {
  explicit SamplingColumns(Tensor rows) : words(std::move(rows)) {}

  Tensor word(std::size_t offset) const {
    return words.narrow(1, static_cast<std::int64_t>(offset / sizeof(int)), 1);
  }
  Tensor integer(std::size_t offset) const { return word(offset).to(DType::i64); }
  Tensor natural(std::size_t offset) const { return integer(offset) & std::int64_t{0xFFFFFFFF}; }
  Tensor real(std::size_t offset) const { return reinterpret(word(offset), DType::f32); }

  /// Each row's part of a table with a row for each slot.
  Tensor of_slots(const Tensor& table) const {
    return index_select(table, 0, maximum(slot, 0).flatten());
  }

  Tensor words;
  Tensor slot = integer(offsetof(SamplingRow, slot));
  Tensor masked = ne(word(offsetof(SamplingRow, masked)), 0);
  Tensor biased = ne(word(offsetof(SamplingRow, biased)), 0);
  Tensor repeat_penalty = real(offsetof(SamplingRow, repeat_penalty));
  Tensor presence_penalty = real(offsetof(SamplingRow, presence_penalty));
  Tensor frequency_penalty = real(offsetof(SamplingRow, frequency_penalty));
  Tensor has_penalty = ne(repeat_penalty, 1) | ne(presence_penalty, 0) | ne(frequency_penalty, 0);
  Tensor temperature = real(offsetof(SamplingRow, temperature));
  Tensor top_k = integer(offsetof(SamplingRow, top_k));
  Tensor top_p = real(offsetof(SamplingRow, top_p));
  Tensor min_p = real(offsetof(SamplingRow, min_p));
  Tensor seed = integer(offsetof(SamplingRow, seed_high)) * (std::int64_t{1} << 32) |
                natural(offsetof(SamplingRow, seed_low));
  Tensor draw = natural(offsetof(SamplingRow, draw));
  Tensor listed = integer(offsetof(SamplingRow, listed));
};

/// noise::split_mix on i64, whose arithmetic wraps around as that of unsigned integers does.
Tensor split_mix(const Tensor& seed, const Operand& index) {
  const auto folded = [](const Tensor& z, int shift) {
    return z ^
           (floor_divide(z, std::int64_t{1} << shift) & ((std::int64_t{1} << (64 - shift)) - 1));
  };
  const Tensor one = ones({}, DType::i64, seed.device());
  Tensor z = seed + (index + one) * static_cast<std::int64_t>(0x9E3779B97F4A7C15);
  z = folded(z, 30) * static_cast<std::int64_t>(0xBF58476D1CE4E5B9);
  z = folded(z, 27) * static_cast<std::int64_t>(0x94D049BB133111EB);
  return folded(z, 31);
}

/// noise::uniform for each token of each row's draw.
Tensor uniform_noise(const SamplingColumns& rows, const Tensor& tokens) {
  const Tensor bits = split_mix(split_mix(split_mix(rows.seed, 0), rows.draw), tokens);
  return minimum(((bits & std::int64_t{0xFFFFFFFF}).to(DType::f32) + 0.5) * 0x1p-32, 1 - 0x1p-24);
}

/// After the biases, the penalties and the mask.
Tensor adjusted_logits(Tensor logits, const SamplingColumns& rows, const Tensor& counts,
                       const Tensor& tokens, const SampleArgs& args) {
  if (args.biases.defined()) logits = logits + where(rows.biased, rows.of_slots(args.biases), 0);
  const Tensor drawn = remainder(counts, SamplingRow::kInPrompt).to(DType::f32);
  const Tensor penalized =
      where(gt(logits, 0), logits / rows.repeat_penalty, logits * rows.repeat_penalty) -
      where(gt(drawn, 0), rows.presence_penalty + drawn * rows.frequency_penalty, 0);
  logits = where(rows.has_penalty & ne(counts, 0), penalized, logits);
  if (!args.masks.defined()) return logits;
  const Tensor words = index_select(rows.of_slots(args.masks), 1, floor_divide(tokens, 32));
  return where(rows.masked & eq(words & pow(2, remainder(tokens, 32)), 0), kNever, logits);
}

/// i64 [rows, 1].
Tensor chosen_tokens(const Tensor& logits, const SamplingColumns& rows, const Tensor& tokens) {
  const auto [sorted, order] = sort(logits, 1, /*descending=*/true);
  const Tensor highest = sorted.narrow(1, 0, 1);
  const std::int64_t vocabulary = logits.size(1);
  const Tensor k = where(gt(rows.top_k, 0), minimum(rows.top_k, vocabulary), vocabulary);
  const Tensor kth = gather(sorted, 1, k - 1);
  const Tensor coldness = 1 / maximum(rows.temperature, kLeastNormal);
  const Tensor weights = where(lt(logits, kth), 0, exp((logits - highest) * coldness));

  // The likeliest token weighs 1. Equals stay or go together, since the filters end in a weight.
  const Tensor falling = gather(weights, 1, order);
  const Tensor totals = cumsum(falling, 1);
  const Tensor is_within =
      ge(rows.top_p, 1) | lt(totals - falling, rows.top_p * totals.narrow(1, -1, 1));
  const Tensor lightest =
      maximum(amin(where(is_within, falling, 1), 1, true), clamp(rows.min_p, kLeastNormal, 1));

  // The highest log(weight) - log(wait) is the highest -wait / weight.
  const Tensor races = log1p(-uniform_noise(rows, tokens)) / weights;
  const Tensor winners = argmax(where(ge(weights, lightest), races, kNever), 1, true);
  return where(gt(rows.temperature, 0) & isfinite(highest), winners, order.narrow(1, 0, 1));
}

/// All rows at once. Each step is computed for every row, and `where` keeps it from those that do
/// not ask for it.
void composed_sample(const SampleArgs& args) {
  const SamplingColumns rows(args.rows);
  const Tensor slots = rows.slot.flatten();
  const std::int64_t vocabulary = args.logits.size(1);
  const Tensor tokens = arange(vocabulary, DType::i64, args.logits.device());
  const Tensor logits = where(isnan(args.logits), kNever, args.logits);
  const Tensor logprobs = log_softmax(logits, 1);
  const Tensor counts = rows.of_slots(args.counts);
  const Tensor chosen =
      chosen_tokens(adjusted_logits(logits, rows, counts, tokens, args), rows, tokens);

  store_rows(chosen.flatten().to(DType::i32), slots, args.tokens);
  store_rows(gather(logprobs, 1, chosen).flatten(), slots, args.logprobs);
  // A negative slot gives a negative place too.
  const Tensor counted = where(rows.has_penalty, rows.slot * vocabulary + chosen, -1);
  store_rows((gather(counts, 1, chosen) + 1).flatten(), counted.flatten(), args.counts.flatten());

  if (!args.top_tokens.defined()) return;
  const std::int64_t most = args.top_tokens.size(1);
  const Tensor likeliest = topk(logits, most, 1).indices;
  const Tensor is_listed = lt(tokens.narrow(0, 0, most), rows.listed);
  const auto list = [&](const Tensor& values, const Tensor& table) {
    store_rows(where(is_listed, values, rows.of_slots(table)), slots, table);
  };
  list(likeliest.to(DType::i32), args.top_tokens);
  list(gather(logprobs, 1, likeliest), args.top_logprobs);
}

}  // namespace

void sample(const SampleArgs& args) {
  Arguments check("sample");
  const auto check_written = [&](std::string_view name, const Tensor& tensor, DType dtype,
                                 const Shape& shape, std::string_view meaning) {
    check(name, tensor).dtype(dtype).shape(shape, meaning).contiguous().writable();
  };
  check_written("logits", args.logits, DType::f32, {kAnySize, kAnySize}, "[rows, vocabulary]");
  const std::int64_t rows = args.logits.size(0);
  const std::int64_t vocabulary = args.logits.size(1);
  if (vocabulary == 0) fail("sample: logits must have columns, but is {}", args.logits.shape());
  check("rows", args.rows)
      .dtype(DType::i32)
      .shape({rows, SamplingRow::kWords}, "[rows, words]")
      .contiguous();
  check_written("tokens", args.tokens, DType::i32, {kAnySize}, "[slots]");
  const std::int64_t slots = args.tokens.size(0);
  check_written("logprobs", args.logprobs, DType::f32, {slots}, "[slots]");
  check_written("counts", args.counts, DType::i32, {slots, vocabulary}, "[slots, vocabulary]");
  if (args.masks.defined()) {
    check("masks", args.masks)
        .dtype(DType::i32)
        .shape({slots, ceil_div(vocabulary, 32)}, "[slots, vocabulary / 32]")
        .contiguous();
  }
  if (args.biases.defined()) {
    check("biases", args.biases)
        .dtype(DType::f32)
        .shape({slots, vocabulary}, "[slots, vocabulary]")
        .contiguous();
  }
  if (args.top_tokens.defined() || args.top_logprobs.defined()) {
    check_written("top_tokens", args.top_tokens, DType::i32, {slots, kAnySize}, "[slots, n]");
    const Shape& listed = args.top_tokens.shape();
    check_written("top_logprobs", args.top_logprobs, DType::f32, listed, "[slots, n]");
    if (listed[1] > vocabulary) fail("sample: cannot list {} of {} tokens", listed[1], vocabulary);
  }
  if (rows > 0 && slots > 0 && !Backend::of(args.logits).sample(args)) composed_sample(args);
}

}  // namespace wick
