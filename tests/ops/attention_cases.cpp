#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/fail.h"
#include "ops/attention.h"
#include "ops/attention_batches.h"
#include "ops/attention_reference.h"
#include "ops/cases.h"
#include "ops/composed.h"

namespace wick::test {
namespace {

using enum AttentionVariant::Feature;
using Sequence = reference::Attention::Sequence;

constexpr double kUnused = std::numeric_limits<double>::quiet_NaN();

/// One batch of one variant: the problem as the reference sees it, and as wick does.
class AttentionCase {
 public:
  AttentionCase(Trials& trials, const AttentionVariant& variant, Batch batch)
      : trials_(trials), random_(trials.random()), variant_(variant), batch_(std::move(batch)) {
    draw_scores();
  }

  std::string title() const {
    std::string text = "queries x keys";
    for (const Length& length : batch_) text += fmt::format(" {}x{}", length.queries, length.keys);
    return text + fmt::format(", window {} {}", problem_.window_left, problem_.window_right);
  }

  void run_forward() {
    const auto [q, k, v] = place_inputs();
    if (variant_.has(kLogSumExp)) options_.log_sum_exp = &log_sum_exp_;
    const Tensor out = attention(q, k, v, options_);
    if (!trials_.checks_values()) return;
    const bool fp8 = variant_.dtype == DType::f8_e4m3;
    if (fp8) expect("FP8 ", out, reference::attend_in_fp8(problem_));
    // Only a GPU multiplies in FP8, so the CPU meets the bound of bf16 as well.
    if (!fp8 || trials_.device().is_cpu()) {
      const reference::Attended expected = reference::attend(problem_);
      expect("", out, expected);
      if (trials_.checks_composed())
        expect("composed ", composed::attention(q, k, v, options_), expected);
    }
    trials_.expect("repeated out", attention(q, k, v, options_), exactly(fetch(out)));
  }

  void run_backward() {
    const auto [q, k, v] = place_inputs();
    for (Sequence& sequence : problem_.sequences) {
      sequence.grad_out =
          random_.normal({sequence.q.shape[0], variant_.heads, variant_.value_dim}, variant_.dtype);
    }
    const Tensor grad_out = place_rows("grad_out", &Sequence::grad_out, queries_);
    options_.log_sum_exp = &log_sum_exp_;
    const Tensor out = attention(q, k, v, options_);
    const auto differentiate = [&](const std::array<Tensor, 3>& x) {
      const std::array gradients = {unwritten(x[0]), unwritten(x[1]), unwritten(x[2])};
      run_attention(
          checked_attention_backward(x[0], x[1], x[2], options_, {out, log_sum_exp_},
                                     {grad_out, gradients[0], gradients[1], gradients[2]}));
      return gradients;
    };
    const std::array gradients = differentiate({q, k, v});
    if (!trials_.checks_values()) return;
    const std::array expected = reference::differentiate(problem_);
    constexpr std::array kNames = {"grad_q", "grad_k", "grad_v"};
    for (std::size_t i = 0; i < kNames.size(); ++i) {
      trials_.expect(kNames[i], gradients[i], spread(expected[i], i == 0 ? queries_ : keys_));
    }
    // A GPU may add in any order.
    if (!trials_.device().is_cpu()) return;
    const std::array again = differentiate({q, k, v});
    for (std::size_t i = 0; i < kNames.size(); ++i) {
      trials_.expect("a repeated gradient", again[i], exactly(fetch(gradients[i])));
    }
  }

 private:
  std::array<Tensor, 3> place_inputs() {
    draw_sequences();
    queries_ = arrange_queries();
    const Tensor q = place_rows("q", &Sequence::q, queries_);
    keys_ = arrange_keys();
    const Tensor k = place_rows("k", &Sequence::k, keys_);
    const Tensor v = place_rows("v", &Sequence::v, keys_);
    draw_biases();
    if (variant_.has(kBoolMask | kAddedMask | kF32Mask)) draw_mask(keys_.capacity);
    return {q, k, v};
  }

  Tensor unwritten(const Tensor& like) const {
    Array values = constant_array(like.shape(), like.dtype(), kUnused);
    return place(values, variant_.layout, trials_.device());
  }

  /// Moves the rows of all sequences to their places, with exact zeros between them.
  static Expected spread(const Expected& rows, const Arrangement& arrangement) {
    Expected all{arrangement.leading, rows.dtype, {}, rows.includes_rounding};
    for (int d = 1; d < rows.shape.rank(); ++d) all.shape.push_back(rows.shape[d]);
    all.elements.resize(all.shape.numel());
    auto next = rows.elements.begin();
    for (const Counts& places : arrangement.places) {
      for (const std::int64_t place : places) {
        const std::int64_t width = rows.shape.numel() / rows.shape[0];
        std::copy_n(next, width, all.elements.begin() + place * width);
        next += width;
      }
    }
    return all;
  }

  void expect(const std::string& label, const Tensor& out, const reference::Attended& expected) {
    trials_.expect(label + "out", out, spread(expected.out, queries_));
    if (!variant_.has(kLogSumExp)) return;
    trials_.expect(label + "log_sum_exp, heads last", log_sum_exp_.transpose(-2, -1),
                   spread(expected.log_sum_exp, queries_));
  }

  Counts lengths(std::int64_t Length::* member) const {
    Counts counts;
    for (const Length& length : batch_) counts.push_back(length.*member);
    return counts;
  }

  void draw_scores() {
    constexpr std::array<std::int64_t, 8> kWindows = {0, 1, 7, 31, 64, 100, 129, 500};
    options_.causal = variant_.has(kCausal);
    if (variant_.has(kWindowLeft)) options_.window_left = random_.pick(kWindows);
    if (variant_.has(kWindowRight)) options_.window_right = random_.pick(kWindows);
    if (variant_.has(kScale)) options_.scale = 0.11F;
    if (variant_.has(kSoftcap)) options_.softcap = 5;
    problem_.scale = options_.scale.value_or(1 / std::sqrt(static_cast<float>(variant_.dim)));
    problem_.window_left = options_.window_left;
    problem_.window_right = options_.causal ? 0 : options_.window_right;
    problem_.softcap = options_.softcap;
  }

  /// Returns the deviation that the stored values need, for the descaled ones to have about 1.
  double draw_descale(std::string_view name, Tensor& given, std::optional<Array>& known) {
    constexpr double kStoredDeviation = 32;
    if (!variant_.has(kDescales) || random_.one_in(5)) return 1;
    const Shape each = {std::ssize(batch_), variant_.kv_heads};
    const std::array<Shape, 5> shapes = {each, each, Shape{each[1]}, Shape{each[0], 1}, Shape{}};
    Array descale = random_.normal(random_.pick(shapes), DType::f32, 0.25 / kStoredDeviation,
                                   1 / kStoredDeviation);
    given = trials_.place(name, descale);
    known = broadcast_array(descale, each);
    return kStoredDeviation;
  }

  void draw_sequences() {
    // Large queries give a peaked softmax, whose running maximum keeps changing.
    const double peak = random_.one_in(2) ? 1 : 3;
    const double q = peak * draw_descale("q_descale", options_.q_descale, problem_.q_descale);
    const double k = draw_descale("k_descale", options_.k_descale, problem_.k_descale);
    const double v = draw_descale("v_descale", options_.v_descale, problem_.v_descale);
    const DType dtype = variant_.dtype;
    for (const Length& length : batch_) {
      problem_.sequences.push_back(
          {random_.normal({length.queries, variant_.heads, variant_.dim}, dtype, q),
           random_.normal({length.keys, variant_.kv_heads, variant_.dim}, dtype, k),
           random_.normal({length.keys, variant_.kv_heads, variant_.value_dim}, dtype, v)});
    }
  }

  Arrangement arrange_queries() {
    const Counts counts = lengths(&Length::queries);
    Arrangement arrangement = in_order(counts, variant_.has(kPackedQueries), 0);
    mask_rows_ = arrangement.capacity;
    if (variant_.has(kPackedQueries)) {
      options_.query_offsets = trials_.place("query_offsets", arrangement.index);
      if (!random_.one_in(4)) options_.max_queries = mask_rows_ = std::ranges::max(counts);
      trials_.note(fmt::format("max_queries: {}", options_.max_queries));
    }
    return arrangement;
  }

  Arrangement arrange_keys() {
    const Counts counts = lengths(&Length::keys);
    const bool paged = variant_.page_size > 0;
    if (Array given = integers(counts); paged || variant_.has(kKeyLengths)) {
      options_.key_lengths = trials_.place("key_lengths", given);
    }
    const std::int64_t spare = variant_.has(kKeyLengths) ? random_.between(0, 70) : 0;
    Arrangement arrangement = paged ? in_pages(random_, counts, variant_)
                                    : in_order(counts, variant_.has(kPackedKeys), spare);
    if (paged) {
      const Layout layout =
          variant_.has(kTransposedTable) ? Layout::transposed : Layout::contiguous;
      options_.block_table = trials_.place("block_table", arrangement.index, layout);
    } else if (variant_.has(kPackedKeys)) {
      options_.key_offsets = trials_.place("key_offsets", arrangement.index);
    }
    return arrangement;
  }

  Tensor place_rows(std::string_view name, Array Sequence::* member,
                    const Arrangement& arrangement) {
    const Shape& first = (problem_.sequences[0].*member).shape;
    const std::int64_t width = first[1] * first[2];
    Shape shape = arrangement.leading;
    shape.push_back(first[1]);
    shape.push_back(first[2]);
    Array all = constant_array(shape, variant_.dtype, kUnused);
    for (std::size_t b = 0; b < batch_.size(); ++b) {
      const Counts& places = arrangement.places[b];
      for (std::int64_t row = 0; row < std::ssize(places); ++row) {
        std::copy_n(&(problem_.sequences[b].*member).values[row * width], width,
                    &all.values[places[row] * width]);
      }
    }
    return trials_.place(name, all, variant_.layout);
  }

  void draw_biases() {
    const Shape each = {std::ssize(batch_), variant_.heads};
    if (variant_.has(kAlibi)) {
      Array slopes =
          random_.normal(random_.one_in(2) ? each : Shape{variant_.heads}, DType::f32, 0.02, 0.07);
      options_.alibi_slopes = trials_.place("alibi_slopes", slopes);
      problem_.alibi_slopes = broadcast_array(slopes, each);
    }
    if (variant_.has(kRelativeBias)) {
      problem_.relative_bias =
          random_.normal({variant_.heads, random_.one_in(2) ? 7 : 257}, DType::f32);
      options_.relative_bias = trials_.place("relative_bias", *problem_.relative_bias);
    }
    if (variant_.has(kSinks)) {
      problem_.sinks = random_.normal({variant_.heads}, DType::f32, 2, 2);
      options_.sinks = trials_.place("sinks", *problem_.sinks);
    }
  }

  /// Broadcast along some dimensions. A quarter of the scores are masked, and a few whole rows.
  void draw_mask(std::int64_t keys) {
    Shape shape = {std::ssize(batch_), variant_.heads, mask_rows_, keys};
    for (int d = 0; d < 3; ++d) {
      if (random_.one_in(3)) shape[d] = 1;
    }
    const DType dtype = variant_.has(kBoolMask)  ? DType::boolean
                        : variant_.has(kF32Mask) ? DType::f32
                                                 : reference::result_dtype(problem_);
    Array mask =
        dtype == DType::boolean ? constant_array(shape, dtype, 1) : random_.normal(shape, dtype);
    for (std::int64_t i = 0; i < std::ssize(mask.values); ++i) {
      if (i / keys % 11 != 2 && !random_.one_in(4)) continue;
      mask.values[i] = dtype == DType::boolean ? 0 : -std::numeric_limits<double>::infinity();
    }
    options_.mask =
        trials_.place("mask", mask, random_.one_in(4) ? Layout::transposed : Layout::contiguous);
    problem_.mask = std::move(mask);
  }

  Trials& trials_;
  Random& random_;
  const AttentionVariant& variant_;
  Batch batch_;
  reference::Attention problem_;
  AttentionOptions options_;
  Arrangement queries_, keys_;
  Tensor log_sum_exp_;
  std::int64_t mask_rows_ = 0;
};

std::vector<Batch> batches_for(Trials& trials, const AttentionVariant& variant, bool decodes) {
  if (variant.has(kSplit)) {
    return trials.small() ? std::vector<Batch>{{{1, 2000}}} : draw_long_batches(trials.random());
  }
  if (variant.has(kManyRows)) {
    const Length length = trials.device().is_cpu() ? Length{9, 21} : Length{256, 301};
    return {Batch(trials.small() ? 1 : 2, length)};
  }
  if (!trials.small()) return draw_batches(trials.random());
  return {decodes ? Batch{{1, 300}, {1, 17}} : Batch{{37, 70}, {3, 19}}};
}

/// `decodes` chooses the one case that WICK_TEST_SMALL leaves.
Suite sweep(const AttentionVariant& variant, void (AttentionCase::*pass)(), bool decodes) {
  return {variant.name(), [=](Trials& trials) {
            for (const Batch& batch : batches_for(trials, variant, decodes)) {
              AttentionCase one(trials, variant, fit(batch, variant));
              trials.attempt(one.title(), [&] { (one.*pass)(); });
            }
          }};
}

}  // namespace

std::vector<Suite> attention_suites() {
  std::vector<Suite> suites;
  for (const AttentionVariant& variant : attention_variants()) {
    suites.push_back(sweep(variant, &AttentionCase::run_forward, suites.size() % 3 == 1));
  }
  return suites;
}

std::vector<Suite> attention_backward_suites() {
  std::vector<Suite> suites;
  for (const AttentionVariant& variant : attention_backward_variants()) {
    suites.push_back(sweep(variant, &AttentionCase::run_backward, false));
  }
  return suites;
}

}  // namespace wick::test
