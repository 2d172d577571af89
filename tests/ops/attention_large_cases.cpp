#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/fail.h"
#include "ops/attention.h"
#include "ops/attention_reference.h"
#include "ops/cases.h"
#include "ops/composed.h"
#include "wick/ops.h"
#include "wick/random.h"

// A persistent kernel's blocks take one tile after another, which the sweep's few heads never make
// them do. Here each of an H100's 132 blocks gets several tiles of 128 or 192 queries.
namespace wick::test {
namespace {

using Counts = std::vector<std::int64_t>;

constexpr std::int64_t kEnginePageSize = 64;

enum class Form : std::uint8_t { fixed, packed, paged };

struct LargeVariant {
  std::int64_t dim;
  bool causal;
  Form form;
  DType dtype = DType::bf16;
  std::int64_t window = -1;
};

/// The data is made on the device. A sample of heads is checked against float64, and every head
/// against the composed definition.
class LargeCase {
 public:
  LargeCase(Trials& trials, const LargeVariant& variant, Counts lengths, std::int64_t heads)
      : trials_(trials),
        variant_(variant),
        lengths_(std::move(lengths)),
        shape_{std::ssize(lengths_), std::ranges::max(lengths_), heads, variant.dim},
        options_{.causal = variant.causal, .window_left = variant.window} {
    for (const std::int64_t length : lengths_) offsets_.push_back(offsets_.back() + length);
  }

  void run() {
    Random& random = trials_.random();
    const auto draw = [&] {
      const Tensor x = randn(shape_, random.bits(), DType::bf16, trials_.device());
      return x.to(variant_.dtype).to(DType::bf16);
    };
    const std::array dense = {draw(), draw(), draw()};
    std::array inputs = arrange(dense);
    for (Tensor& x : inputs) x = x.to(variant_.dtype);
    const auto& [q, k, v] = inputs;
    // A tile that is left out stays NaN.
    const Tensor out =
        full(q.shape(), std::numeric_limits<double>::quiet_NaN(), DType::bf16, q.device());
    run_attention(checked_attention(q, k, v, options_, {out}));
    if (!trials_.checks_values()) return;

    const double first = expect_head(dense, out, 0, random.between(0, shape_[2] - 1));
    const double last = expect_head(dense, out, shape_[0] - 1, shape_[2] - 1);
    const Tensor errors =
        abs(out.to(DType::f32) - composed::attention(q, k, v, options_).to(DType::f32));
    const Tensor by_row = amax(errors, -1);
    // Both sides may be off by a head's bound.
    const std::vector<Bounded> limits(by_row.numel(), {0, 2 * std::max(first, last)});
    trials_.expect("the distance from composed", by_row, {by_row.shape(), DType::f32, limits});
  }

 private:
  Tensor integers(const Counts& values) const {
    return Tensor::from(std::vector<std::int32_t>(values.begin(), values.end()),
                        {std::ssize(values)}, trials_.device());
  }

  Tensor packed(const Tensor& x) const {
    std::vector<Tensor> parts(shape_[0]);
    for (std::int64_t b = 0; b < shape_[0]; ++b)
      parts[b] = x.select(0, b).narrow(0, 0, lengths_[b]);
    return cat(parts, 0);
  }

  /// q, k and v in the variant's form, which the options are set to describe.
  std::array<Tensor, 3> arrange(const std::array<Tensor, 3>& dense) {
    if (variant_.form == Form::fixed) return dense;
    options_.query_offsets = integers(offsets_);
    options_.max_queries = shape_[1];
    if (variant_.form == Form::packed) {
      options_.key_offsets = options_.query_offsets;
      return {packed(dense[0]), packed(dense[1]), packed(dense[2])};
    }
    const Counts table = trials_.random().permutation(shape_[0] * shape_[1] / kEnginePageSize);
    Counts sources(table.size());
    for (std::int64_t i = 0; i < std::ssize(table); ++i) sources[table[i]] = i;
    options_.block_table = integers(table).view({shape_[0], -1});
    options_.key_lengths = integers(lengths_);
    const auto paged = [&](const Tensor& x) {
      return index_select(x.view({-1, kEnginePageSize, shape_[2], shape_[3]}), 0,
                          integers(sources));
    };
    return {packed(dense[0]), paged(dense[1]), paged(dense[2])};
  }

  /// Returns the largest error that the head was allowed.
  double expect_head(const std::array<Tensor, 3>& dense, const Tensor& out, std::int64_t b,
                     std::int64_t head) const {
    const auto slice = [&](const Tensor& x) {
      const Tensor rows = x.dim() == 3 ? x.narrow(0, offsets_[b], lengths_[b])
                                       : x.select(0, b).narrow(0, 0, lengths_[b]);
      return rows.narrow(1, head, 1).contiguous();
    };
    const auto input = [&](int i) { return fetch(slice(dense[i]).to(variant_.dtype)); };
    const reference::Attention problem{.sequences = {{input(0), input(1), input(2)}},
                                       .scale = 1 / std::sqrt(static_cast<float>(variant_.dim)),
                                       .window_left = variant_.window,
                                       .window_right = variant_.causal ? 0 : -1};
    const bool fp8 = variant_.dtype == DType::f8_e4m3;
    const Expected expected = (fp8 ? reference::attend_in_fp8 : reference::attend)(problem).out;
    trials_.expect(fmt::format("out of sequence {}, head {}", b, head), slice(out), expected);
    return std::ranges::max(expected.elements, {}, &Bounded::error).error;
  }

  Trials& trials_;
  const LargeVariant& variant_;
  Counts lengths_;
  Counts offsets_ = {0};
  /// Of q, k and v before they are packed or paged.
  Shape shape_;
  AttentionOptions options_;
};

void sweep(Trials& trials, const LargeVariant& variant) {
  std::vector<Counts> batches = {Counts(6, 768), Counts(6, 512)};
  if (variant.form != Form::fixed) batches[1] = {512, 768, 1, 641, 768, 384};
  std::int64_t heads = 24;
  if (trials.device().is_cpu()) {
    // The CPU's threads keep nothing from one tile to the next.
    batches = {variant.form == Form::fixed ? Counts{64, 64} : Counts{128, 33}};
    heads = 2;
  } else if (trials.small()) {
    batches = {Counts(3, 384)};
  }
  for (const Counts& lengths : batches) {
    const std::string title = fmt::format("{} heads, lengths {}", heads, Shape(lengths));
    trials.attempt(title, [&] { LargeCase(trials, variant, lengths, heads).run(); });
  }
}

}  // namespace

std::vector<Suite> large_attention_suites() {
  std::vector<Suite> suites;
  const auto add = [&](const LargeVariant& variant) {
    constexpr std::array kForms = {"fixed", "packed", "paged"};
    suites.push_back(
        {fmt::format("{}_dim{}_{}{}{}", variant.dtype, variant.dim,
                     kForms.at(static_cast<std::size_t>(variant.form)),
                     variant.causal ? "_causal" : "", variant.window < 0 ? "" : "_window"),
         [=](Trials& trials) { sweep(trials, variant); }});
  };
  for (const Form form : {Form::fixed, Form::packed, Form::paged}) {
    for (const std::int64_t dim : {64, 128, 256}) {
      for (const bool causal : {false, true}) add({dim, causal, form});
    }
    add({.dim = 128, .causal = form != Form::fixed, .form = form, .dtype = DType::f8_e4m3});
    add({.dim = 64, .causal = true, .form = form, .window = 200});
  }
  return suites;
}

}  // namespace wick::test
