#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.h"
#include "ops/cases.h"
#include "ops/composed.h"
#include "ops/reference.h"

// `causal_conv` and `linear_attention`, against their recurrences, token by token in float64, and
// the gated norm that follows them.
namespace wick::test {
namespace {

using Values = std::vector<double>;

enum class Keeping : std::uint8_t { nothing, ends, tokens };

/// Sequences of some lengths, which start from random states in shuffled slots.
class Recurrences {
 public:
  /// Changes the state, and appends the token's outputs.
  using Step = std::function<void(std::int64_t token, Values& state, Values& out)>;
  using Op = std::function<Tensor(const fast::Sequences&)>;

  Recurrences(Trials& trials, const std::vector<std::int64_t>& lengths, Keeping keeping)
      : trials_(trials), keeping_(keeping), longest_(std::ranges::max(lengths)) {
    for (const std::int64_t length : lengths) offsets_.push_back(offsets_.back() + length);
    const std::vector<std::int64_t> order = trials.random().permutation(slot_count());
    slots_.assign(order.begin(), order.begin() + std::ssize(lengths));
    // Each keeps the states of its last two tokens, the first of them in its own slot.
    token_slots_.assign(tokens(), -1);
    for (std::size_t b = 0; b < lengths.size(); ++b) {
      if (lengths[b] > 0) token_slots_[offsets_[b + 1] - 1] = order[lengths.size() + b];
      if (lengths[b] > 1) token_slots_[offsets_[b + 1] - 2] = order[b];
    }
  }

  std::int64_t tokens() const { return offsets_.back(); }

  /// Allowed in each element, beside the rounding of the result.
  struct Tolerance {
    double absolute;
    /// Of the largest among the outputs, or among the states.
    double share = 0;
  };

  void check(const Shape& state_shape, DType state_dtype, Expected out, Tolerance tolerance,
             const Step& step, const Op& fused, const Op& composed) const {
    Shape shape{slot_count()};
    for (const std::int64_t size : state_shape) shape.push_back(size);
    Array before =
        trials_.random().normal(shape, state_dtype, keeping_ == Keeping::nothing ? 0 : 0.5);
    Expected after{shape, state_dtype};
    if (trials_.checks_values()) {
      const auto [outputs, states] = follow(before.values, state_shape.numel(), step);
      const auto expect = [&](Expected& expected, const Values& values) {
        double largest = 0;
        for (const double value : values) largest = std::max(largest, std::abs(value));
        for (const double value : values)
          expected.elements.push_back({value, tolerance.absolute + tolerance.share * largest});
      };
      expect(out, outputs);
      expect(after, states);
    }
    const auto run = [&](std::string_view form, const Op& op) {
      fast::Sequences sequences{list(offsets_), longest_};
      if (keeping_ != Keeping::nothing) {
        sequences.states = trials_.place("states", before);
        sequences.slots = list(slots_);
      }
      if (keeping_ == Keeping::tokens) sequences.token_slots = list(token_slots_);
      trials_.expect(form, op(sequences), out);
      if (sequences.states.defined())
        trials_.expect(fmt::format("{} states", form), sequences.states, after);
    };
    run("fused", fused);
    if (trials_.checks_composed() && tokens() > 0) run("composed", composed);
  }

 private:
  std::int64_t slot_count() const { return 2 * std::ssize(offsets_); }

  Tensor list(const std::vector<std::int64_t>& values) const {
    return Tensor::from(values, {std::ssize(values)}).to(DType::i32).to(trials_.device());
  }

  std::pair<Values, Values> follow(const Values& before, std::int64_t size,
                                   const Step& step) const {
    Values outputs;
    Values after = before;
    for (std::size_t b = 0; b < slots_.size(); ++b) {
      Values state(before.begin() + slots_[b] * size, before.begin() + (slots_[b] + 1) * size);
      for (std::int64_t token = offsets_[b]; token < offsets_[b + 1]; ++token) {
        step(token, state, outputs);
        const std::int64_t slot = keeping_ == Keeping::tokens ? token_slots_[token] : slots_[b];
        if (slot >= 0) std::ranges::copy(state, after.begin() + slot * size);
      }
    }
    return {outputs, after};
  }

  Trials& trials_;
  Keeping keeping_;
  std::int64_t longest_;
  std::vector<std::int64_t> offsets_{0}, slots_, token_slots_;
};

void sweep_recurrences(Trials& trials,
                       const std::function<void(const Recurrences&, Layout)>& check) {
  using Lengths = std::vector<std::int64_t>;
  for (const Lengths& lengths : {Lengths{1}, {1, 1, 1}, {0}, {2, 0, 150, 1, 17}}) {
    for (const Keeping keeping : {Keeping::nothing, Keeping::ends, Keeping::tokens}) {
      trials.attempt(
          fmt::format("{} sequences, keeping {}", lengths.size(), static_cast<int>(keeping)), [&] {
            check(Recurrences(trials, lengths, keeping),
                  keeping == Keeping::ends ? Layout::contiguous : Layout::stepped);
          });
    }
  }
}

struct ConvForm {
  DType dtype;
  std::int64_t channels, taps, dilation;
  bool is_plain = false;
};

void check_conv(Trials& trials, const ConvForm& form, const Recurrences& sequences, Layout layout) {
  const std::int64_t channels = form.channels;
  const std::int64_t history = (form.taps - 1) * form.dilation;
  Array x = trials.random().normal({sequences.tokens(), channels}, form.dtype);
  Array weight = trials.random().normal({form.taps, channels}, form.dtype, 0.5);
  Array bias = trials.random().normal({channels}, form.dtype, form.is_plain ? 0 : 1);
  const auto step = [&](std::int64_t token, Values& recent, Values& out) {
    recent.insert(recent.end(), &x.values[token * channels],
                  &x.values[token * channels] + channels);
    for (std::int64_t c = 0; c < channels; ++c) {
      double sum = bias.values[c];
      for (std::int64_t tap = 0; tap < form.taps; ++tap)
        sum += weight.values[tap * channels + c] * recent[tap * form.dilation * channels + c];
      out.push_back(form.is_plain ? sum : sum / (1 + std::exp(-sum)));
    }
    recent.erase(recent.begin(), recent.begin() + channels);
  };
  const Tensor input = trials.place("x", x, layout);
  const Tensor taps = trials.place("weight", weight, layout);
  const fast::CausalConvOptions options{
      form.is_plain ? Tensor() : trials.place("bias", bias, layout), form.dilation,
      form.is_plain ? Activation::none : Activation::silu};
  sequences.check(
      {history, channels}, form.dtype, {x.shape, form.dtype}, {64 * reference::kEpsilon}, step,
      [&](const fast::Sequences& s) { return fast::causal_conv(input, taps, s, options); },
      [&](const fast::Sequences& s) { return composed::causal_conv(input, taps, s, options); });
}

struct ScanForm {
  DType dtype;
  bool is_delta_rule;
  std::int64_t key_heads, heads, dim, value_dim;
  /// The worst case for solving a chunk at once.
  bool has_like_keys = false;
};

void check_scan(Trials& trials, const ScanForm& form, const Recurrences& sequences, Layout layout) {
  Random& random = trials.random();
  const std::int64_t tokens = sequences.tokens();
  const std::int64_t dim = form.dim;
  const double unit = 1 / std::sqrt(static_cast<double>(dim));
  Array q = random.normal({tokens, form.key_heads, dim}, form.dtype, unit);
  Array k = random.normal(q.shape, form.dtype, unit, form.has_like_keys ? 10 : 0);
  Array v = random.normal({tokens, form.heads, form.value_dim}, form.dtype);
  Array dt = random.normal({tokens, form.heads}, form.dtype);
  Array beta = random.normal(dt.shape, form.dtype, 1, form.has_like_keys ? 5 : 0);
  Array dt_bias = random.normal({form.heads}, DType::f32, 1, -1);
  Array a_log = random.normal({form.heads}, DType::f32, 1.5, -2);
  Array skip = random.normal({form.heads}, DType::f32, form.is_delta_rule ? 0 : 1);
  Array key_heads{{form.heads}, DType::i32};
  while (std::ssize(key_heads.values) < form.heads)
    key_heads.values.push_back(static_cast<double>(random.between(0, form.key_heads - 1)));

  const auto head_of = [&](const Array& x, std::int64_t token, std::int64_t head, double length) {
    const auto first =
        x.values.begin() +
        (token * form.key_heads + static_cast<std::int64_t>(key_heads.values[head])) * dim;
    Values own(first, first + dim);
    const double scale = length / std::sqrt(std::inner_product(first, first + dim, first, 1e-6));
    for (double& each : own) each *= form.is_delta_rule ? scale : 1;
    return own;
  };
  const auto step = [&](std::int64_t token, Values& state, Values& out) {
    for (std::int64_t head = 0; head < form.heads; ++head) {
      const std::int64_t at = token * form.heads + head;
      const Values query = head_of(q, token, head, unit);
      const Values key = head_of(k, token, head, 1);
      const double delta = std::log1p(std::exp(dt.values[at] + dt_bias.values[head]));
      for (std::int64_t i = 0; i < form.value_dim; ++i) {
        const std::span row(&state[(head * form.value_dim + i) * dim], dim);
        for (double& each : row) each *= std::exp(-delta * std::exp(a_log.values[head]));
        const double value = v.values[at * form.value_dim + i];
        const double known = std::inner_product(row.begin(), row.end(), key.begin(), 0.0);
        const double update =
            form.is_delta_rule ? (value - known) / (1 + std::exp(-beta.values[at])) : delta * value;
        for (std::int64_t j = 0; j < dim; ++j) row[j] += update * key[j];
        out.push_back(
            std::inner_product(row.begin(), row.end(), query.begin(), skip.values[head] * value));
      }
    }
  };
  const Tensors qkv{trials.place("q", q, layout), trials.place("k", k, layout),
                    trials.place("v", v, layout)};
  const fast::LinearAttentionOptions options{
      .dt = trials.place("dt", dt, layout),
      .dt_bias = trials.place("dt_bias", dt_bias, layout),
      .a_log = trials.place("a_log", a_log, layout),
      .beta = form.is_delta_rule ? trials.place("beta", beta, layout) : Tensor(),
      .skip = form.is_delta_rule ? Tensor() : trials.place("skip", skip, layout),
      .key_heads = trials.place("key_heads", key_heads, layout)};
  // Tensor cores take the state, the updates and the factors between them in 16 bits.
  const bool is_on_tensor_cores =
      !trials.device().is_cpu() && form.dtype != DType::f32 && dim % 16 == 0;
  sequences.check(
      {form.heads, form.value_dim, dim}, DType::f32, {v.shape, form.dtype},
      {1024 * reference::kEpsilon, is_on_tensor_cores ? ulp(form.dtype, 1) : 0}, step,
      [&](const fast::Sequences& s) {
        return fast::linear_attention(qkv[0], qkv[1], qkv[2], s, options);
      },
      [&](const fast::Sequences& s) {
        return composed::linear_attention(qkv[0], qkv[1], qkv[2], s, options);
      });
}

struct GatedNormForm {
  DType dtype;
  std::int64_t groups, group;
  UnaryOp activation;
  /// As in Mamba2, which also has a weight for every element.
  bool gates_first;
};

void check_gated_norm(Trials& trials, const GatedNormForm& form, std::int64_t tokens) {
  constexpr double kEps = 0.125;
  const Shape shape{tokens, form.groups * form.group};
  Array x = trials.random().normal(shape, form.dtype);
  Array gate = trials.random().normal(shape, form.dtype, 2);
  Array weight =
      trials.random().normal({form.gates_first ? shape[1] : form.group}, form.dtype, 0.3, 1);
  const Tensor result = gated_norm(
      trials.place("x", x), trials.place("gate", gate, Layout::padded_rows),
      {trials.place("weight", weight), kEps, form.group, form.activation, form.gates_first});
  if (!trials.checks_values()) return;
  Expected expected{shape, form.dtype};
  for (std::int64_t first = 0; first < shape.numel(); first += form.group) {
    Values gated;
    double squares = 0;
    for (std::int64_t i = first; i < first + form.group; ++i) {
      gated.push_back(x.values[i] * reference::unary(form.activation, gate.values[i]).value);
      squares += std::pow(form.gates_first ? gated.back() : x.values[i], 2);
    }
    for (std::int64_t i = 0; i < form.group; ++i) {
      const double y = gated[i] * weight.values[(first + i) % weight.shape[0]] /
                       std::sqrt(squares / static_cast<double>(form.group) + kEps);
      // In stages, four results on the way are rounded.
      expected.elements.push_back(
          {y, 4 * ulp(form.dtype, y) + 16 * reference::kEpsilon * std::abs(y)});
    }
  }
  trials.expect("out", result, expected);
}

}  // namespace

std::vector<Suite> recurrent_suites() {
  using enum DType;
  std::vector<Suite> suites;
  const auto add = [&](std::string name, auto form, auto check) {
    suites.push_back({std::move(name), [=](Trials& trials) {
                        sweep_recurrences(trials, [&](const Recurrences& sequences, Layout layout) {
                          check(trials, form, sequences, layout);
                        });
                      }});
  };
  add("conv_f32", ConvForm{f32, 531, 4, 1}, check_conv);
  add("conv_bf16_plain", ConvForm{bf16, 64, 3, 1, true}, check_conv);
  add("conv_f16_dilated", ConvForm{f16, 9, 4, 3}, check_conv);
  add("delta_rule_f32", ScanForm{f32, true, 2, 3, 32, 19}, check_scan);
  add("delta_rule_bf16_odd", ScanForm{bf16, true, 1, 2, 21, 5}, check_scan);
  add("delta_rule_like_keys", ScanForm{f32, true, 1, 2, 16, 8, true}, check_scan);
  add("delta_rule_bf16", ScanForm{bf16, true, 2, 2, 128, 80}, check_scan);
  add("delta_rule_f16", ScanForm{f16, true, 1, 3, 48, 16}, check_scan);
  add("delta_rule_f16_like_keys", ScanForm{f16, true, 1, 2, 16, 16, true}, check_scan);
  add("mamba2_f16", ScanForm{f16, false, 2, 2, 64, 32}, check_scan);
  add("mamba2_f32", ScanForm{f32, false, 2, 4, 32, 16}, check_scan);
  add("mamba2_f16_odd", ScanForm{f16, false, 1, 2, 5, 3}, check_scan);
  suites.push_back({"gated_norm", [](Trials& trials) {
                      for (const GatedNormForm& form :
                           {GatedNormForm{bf16, 3, 128, UnaryOp::silu, false},
                            {f16, 2, 520, UnaryOp::silu, true},
                            {f32, 5, 7, UnaryOp::sigmoid, false}}) {
                        trials.attempt(fmt::format("{} in groups of {}", form.dtype, form.group),
                                       [&] { check_gated_norm(trials, form, 37); });
                      }
                    }});
  return suites;
}

}  // namespace wick::test
