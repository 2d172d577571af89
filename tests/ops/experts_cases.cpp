#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/backend.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "ops/activation.h"
#include "ops/cases.h"
#include "ops/composed.h"
#include "ops/quantized_weights.h"
#include "ops/reference.h"

namespace wick::test {
namespace {

using enum DType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Sizes {
  std::int64_t experts, active, width, hidden;
  bool renormalize = true;
  Activation activation = Activation::silu;
  bool gated = true, biased = false, clamped = false;
};

constexpr fast::ClampedSwiglu kClamped{.limit = 1.25F};

struct LayerDTypes {
  bool quantized() const { return is_quantized(gate) || is_quantized(up) || is_quantized(down); }

  DType x, gate, up, down;
};

/// [experts, rows, in], with rows drawn from a small pool, so that large ones are quickly made.
class Stack {
 public:
  Stack(Random& random, const Shape& shape, DType dtype) : shape_(shape) {
    constexpr std::int64_t kPool = 251;
    pool_ = random.normal({kPool, shape[2]}, is_quantized(dtype) ? f32 : dtype,
                          1 / std::sqrt(static_cast<double>(shape[2])));
    const Tensor stored = is_quantized(dtype) && has_grid(dtype)
                              ? draw_blocks(random, pool_.shape, dtype).stored
                              : place(pool_, Layout::contiguous, Device::cpu()).to(dtype);
    pool_ = fetch(stored.to(f32));
    picks_.resize(shape[0] * shape[1]);
    for (std::int64_t& pick : picks_) pick = random.between(0, kPool - 1);
    const Tensor index = Tensor::from(picks_, {std::ssize(picks_)});
    tensor_ = reinterpret(index_select(reinterpret(stored, u8), 0, index), dtype).view(shape);
  }

  const Tensor& tensor() const { return tensor_; }

  std::vector<double> times(std::int64_t expert, std::span<const double> x) const {
    std::vector<double> y;
    for (std::int64_t row = 0; row < shape_[1]; ++row) {
      const double* weights = &pool_.values[picks_[expert * shape_[1] + row] * shape_[2]];
      y.push_back(std::inner_product(x.begin(), x.end(), weights, 0.0));
    }
    return y;
  }

 private:
  Shape shape_;
  Array pool_;
  std::vector<std::int64_t> picks_;
  Tensor tensor_;
};

/// Each chosen expert, with its share.
std::vector<std::pair<std::int64_t, double>> route(std::span<const double> logits,
                                                   const Sizes& sizes) {
  std::vector<double> left(logits.size());
  std::ranges::transform(logits, left.begin(), [](double logit) { return std::exp(logit); });
  const double all = std::accumulate(left.begin(), left.end(), 0.0);
  double taken = 0;
  std::vector<std::pair<std::int64_t, double>> chosen;
  while (std::ssize(chosen) < sizes.active) {
    const auto best = std::ranges::max_element(left);
    chosen.emplace_back(best - left.begin(), *best);
    taken += std::exchange(*best, -1);
  }
  for (auto& [expert, share] : chosen) share /= sizes.renormalize ? taken : all;
  return chosen;
}

class Layer {
 public:
  Layer(Trials& trials, const Sizes& sizes, const LayerDTypes& dtypes)
      : trials_(trials),
        sizes_(sizes),
        dtypes_(dtypes),
        gate_(trials.random(), {sizes.experts, sizes.hidden, sizes.width}, dtypes.gate),
        up_(trials.random(), {sizes.experts, sizes.hidden, sizes.width}, dtypes.up),
        down_(trials.random(), {sizes.experts, sizes.width, sizes.hidden}, dtypes.down),
        gate_bias_(bias(sizes.hidden)),
        up_bias_(bias(sizes.hidden)),
        down_bias_(bias(sizes.width)),
        packed_(
            mixture([&](const Tensor& weight) { return fast::pack(weight, trials.device()); })) {}

  void sweep() {
    for (const std::int64_t tokens : {0, 1, 2, 5, 40, 300}) {
      if (tokens > 40 && trials_.small()) continue;
      attempt("random logits", tokens, [&](Inputs& in) { check(in, packed_); });
    }
    attempt("strided inputs, weights as stored", 3,
            [&](Inputs& in) { check(in, as_stored(), Layout::stepped); });
    for (const std::int64_t tokens : {1, 7}) {
      attempt("behind a norm", tokens, [&](Inputs& in) { check_behind_norm(in); });
    }
    for (const std::int64_t tokens : {2, 40}) {
      attempt("ties, and experts ruled out", tokens, [&](Inputs& in) {
        for (double& logit : in.logits.values)
          logit = logit < -2 ? -kInfinity : std::round(logit / 2);
        for (std::int64_t t = 0; t < tokens; ++t) in.logits.values[t * sizes_.experts + 1] = 0;
        check(in, packed_);
      });
      attempt("all choose the same experts", tokens, [&](Inputs& in) {
        std::ranges::fill(in.logits.values, 1);
        check(in, packed_);
      });
      for (const double value : {std::nan(""), kInfinity, -kInfinity}) {
        attempt(fmt::format("a token with logits of {}", value), tokens,
                [&](Inputs& in) { check_beside_spoiled_token(in, value); });
      }
    }
    for (const std::int64_t tokens : {1, 5, 40}) {
      attempt("grouped products", tokens, [&](Inputs& in) { check_grouped_products(in); });
      attempt("replayed on new logits", tokens, [&](Inputs& in) { check_replays(in); });
    }
  }

 private:
  struct Inputs {
    Array x, logits, residual;
  };

  Mixture mixture(const std::function<Tensor(const Tensor&)>& move) const {
    const auto placed = [&](Array bias) {
      return sizes_.biased ? trials_.place("bias", bias) : Tensor();
    };
    return {sizes_.gated ? move(gate_.tensor()) : Tensor(),
            move(up_.tensor()),
            move(down_.tensor()),
            sizes_.activation,
            sizes_.gated ? placed(gate_bias_) : Tensor(),
            placed(up_bias_),
            placed(down_bias_),
            sizes_.clamped ? std::optional(kClamped) : std::nullopt};
  }
  Array bias(std::int64_t size) const {
    const Shape shape{sizes_.experts, size};
    return sizes_.biased ? trials_.random().normal(shape, dtypes_.x, 0.5)
                         : constant_array(shape, dtypes_.x, 0);
  }
  double activated(double gate, double up) const {
    const UnaryOp op = *as_unary_op(sizes_.activation);
    if (!sizes_.gated) return reference::unary(op, up).value;
    if (!sizes_.clamped) return reference::unary(op, gate).value * up;
    const double limit = kClamped.limit;
    gate = std::min(gate, limit);
    return gate / (1 + std::exp(-kClamped.alpha * gate)) * (std::clamp(up, -limit, limit) + 1);
  }
  Routing routing(const Tensor& logits) const {
    return fast::route(logits, {.active = sizes_.active, .renormalize = sizes_.renormalize});
  }
  Mixture as_stored() const {
    return mixture([&](const Tensor& weight) { return weight.to(trials_.device()); });
  }

  Array draw_logits(std::int64_t tokens) const {
    return trials_.random().normal({tokens, sizes_.experts}, f32, 1.5);
  }

  void attempt(std::string_view what, std::int64_t tokens,
               const std::function<void(Inputs&)>& body) const {
    trials_.attempt(fmt::format("experts, {} tokens, {}", tokens, what), [&] {
      const Shape shape{tokens, sizes_.width};
      Inputs inputs{trials_.random().normal(shape, dtypes_.x), draw_logits(tokens),
                    trials_.random().normal(shape, dtypes_.x, 0.25)};
      body(inputs);
    });
  }

  /// The error allowed, as a share of the usual size of an expert's outputs. Each stage may round
  /// to x's dtype, and beside quantized weights, to 8 bits on the CPU and to FP8 where they ask for
  /// it. These are about seven deviations.
  double tolerance() const {
    const double rounding = dtypes_.x == f32 ? 128 * reference::kEpsilon : 4 * ulp(dtypes_.x, 1);
    if (!dtypes_.quantized()) return rounding;
    if (trials_.device().is_cpu()) return rounding + 0.12;
    // The weights are rounded to x's dtype too.
    return 2 * rounding + (dtypes_.up == fp8_w8a8 ? 0.35 : 0);
  }

  Expected expected(const Inputs& in, std::int64_t first_token = 0) const {
    Expected result{{in.x.shape[0] - first_token, sizes_.width}, dtypes_.x};
    for (std::int64_t token = first_token; token < in.x.shape[0]; ++token) {
      const auto row = [&](const Array& a) {
        return std::span(a.values).subspan(token * a.shape[1], a.shape[1]);
      };
      std::vector<Bounded> out;
      for (const double value : row(in.residual)) {
        out.push_back({value, static_cast<double>(sizes_.active) * ulp(f32, value)});
      }
      for (const auto& [expert, share] : route(row(in.logits), sizes_)) {
        std::vector<double> hidden = up_.times(expert, row(in.x));
        const std::vector<double> gate = gate_.times(expert, row(in.x));
        double squares = 0;
        for (std::size_t i = 0; i < hidden.size(); ++i) {
          const std::size_t at = expert * sizes_.hidden + i;
          hidden[i] = activated(gate[i] + gate_bias_.values[at], hidden[i] + up_bias_.values[at]);
          squares += hidden[i] * hidden[i];
        }
        // Errors in the gate do not shrink with an activation that happens to be small.
        const double size = std::max(std::sqrt(squares / static_cast<double>(sizes_.hidden)), 0.5);
        const std::vector<double> y = down_.times(expert, hidden);
        for (std::size_t i = 0; i < y.size(); ++i) {
          out[i].value += share * (y[i] + down_bias_.values[expert * sizes_.width + i]);
          out[i].error += share * size * tolerance();
        }
      }
      result.elements.insert(result.elements.end(), out.begin(), out.end());
    }
    return result;
  }

  Tensor run(Inputs& in, const Mixture& mixture, Layout layout = Layout::contiguous,
             decltype(fast::mix_experts)* op = fast::mix_experts) const {
    return op(trials_.place("x", in.x, layout), routing(trials_.place("logits", in.logits, layout)),
              mixture, trials_.place("residual", in.residual, layout), nullptr);
  }

  void check(Inputs& in, const Mixture& mixture, Layout layout = Layout::contiguous) const {
    const Tensor result = run(in, mixture, layout);
    if (!trials_.checks_values()) return;
    const Expected wanted = expected(in);
    trials_.expect("out", result, wanted);
    if (trials_.checks_composed() && in.x.shape[0] == 2) {
      trials_.expect("composed", run(in, as_stored(), layout, composed::mix_experts), wanted);
    }
  }

  void check_behind_norm(Inputs& in) const {
    reference::Norm norm{.weight = trials_.random().normal({sizes_.width}, dtypes_.x, 0.2, 1),
                         .eps = 0.125};
    for (double& value : in.x.values) value *= 4;
    const fast::Norm placed{.weight = trials_.place("norm", norm.weight), .eps = 0.125};
    const Tensor result =
        fast::mix_experts(trials_.place("x", in.x), routing(trials_.place("logits", in.logits)),
                          packed_, trials_.place("residual", in.residual), &placed);
    if (!trials_.checks_values()) return;
    std::ranges::transform(reference::normalize(in.x, norm).elements, in.x.values.begin(),
                           &Bounded::value);
    trials_.expect("out", result, expected(in));
  }

  /// With inputs for each token, and for each choice. A token may choose an expert twice.
  void check_grouped_products(Inputs& in) const {
    const std::int64_t tokens = in.x.shape[0];
    Array experts{{tokens, sizes_.active}, i32};
    while (std::ssize(experts.values) < tokens * sizes_.active)
      experts.values.push_back(
          static_cast<double>(trials_.random().between(0, sizes_.experts - 1)));
    const auto check_product = [&](Array x, const Stack& stack, const Tensor& packed) {
      const Tensor input = trials_.place("x", x, Layout::padded_rows);
      const Tensor chosen = trials_.place("experts", experts);
      const Tensor result = fast::grouped_linear(input, packed, chosen);
      if (!trials_.checks_values()) return;
      const std::int64_t depth = packed.size(2);
      Expected wanted{{tokens, sizes_.active, packed.size(1)}, dtypes_.x};
      for (std::int64_t i = 0; i < std::ssize(experts.values); ++i) {
        const std::int64_t row = x.shape.rank() == 2 ? i / sizes_.active : i;
        for (const double y : stack.times(static_cast<std::int64_t>(experts.values[i]),
                                          std::span(x.values).subspan(row * depth, depth)))
          wanted.elements.push_back({y, tolerance()});
      }
      trials_.expect("out", result, wanted);
      if (trials_.checks_composed() && tokens == 5)
        trials_.expect("composed",
                       composed::grouped_linear(input, stack.tensor().to(input.device()), chosen),
                       wanted);
    };
    check_product(in.x, up_, packed_.up);
    check_product(trials_.random().normal({tokens, sizes_.active, sizes_.hidden}, dtypes_.x), down_,
                  packed_.down);
  }

  /// Such a token may give anything, and the others are as without it.
  void check_beside_spoiled_token(Inputs& in, double value) const {
    std::fill_n(in.logits.values.begin(), sizes_.experts, value);
    if (std::isnan(value)) in.logits.values[2] = 1;
    const Tensor result = run(in, packed_);
    if (!trials_.checks_values()) return;
    trials_.expect("the other tokens", result.narrow(0, 1, result.size(0) - 1), expected(in, 1));
  }

  void check_replays(Inputs& in) const {
    const Tensor x = trials_.place("x", in.x);
    const Tensor logits = trials_.place("logits", in.logits);
    const Tensor residual = trials_.place("residual", in.residual);
    const Tensor out = Tensor::empty(x.shape(), x.dtype(), x.device());
    const auto step = [&] { out.copy_(fast::mix_experts(x, routing(logits), packed_, residual)); };
    if (!trials_.checks_values()) return step();
    const std::function<void()> replay = Backend::of(x).capture(step);
    for (int round = 0; round < 2; ++round) {
      in.logits = draw_logits(x.size(0));
      logits.copy_(place(in.logits, Layout::contiguous, Device::cpu()));
      replay();
      trials_.expect(fmt::format("replay {}", round), out, expected(in));
    }
  }

  Trials& trials_;
  Sizes sizes_;
  LayerDTypes dtypes_;
  Stack gate_, up_, down_;
  Array gate_bias_, up_bias_, down_bias_;
  Mixture packed_;
};

Suite suite(const Sizes& sizes, const LayerDTypes& dtypes) {
  return {fmt::format("{}_by_{}_{}_{}_{}of{}_{}x{}", dtypes.x, dtypes.gate, dtypes.up, dtypes.down,
                      sizes.active, sizes.experts, sizes.width, sizes.hidden),
          [=](Trials& trials) { Layer(trials, sizes, dtypes).sweep(); }};
}

}  // namespace

std::vector<Suite> experts_suites() {
  constexpr Sizes kOdd{5, 3, 37, 51, false, Activation::gelu_tanh};
  std::vector<Suite> suites;
  for (const DType dtype : {f32, f16, bf16}) {
    for (const Sizes& sizes :
         {Sizes{4, 4, 72, 88}, Sizes{8, 2, 264, 136}, kOdd, Sizes{128, 8, 64, 48, dtype != f16}}) {
      suites.push_back(suite(sizes, {dtype, dtype, dtype, dtype}));
    }
  }
  suites.push_back(suite({4, 1, 72, 88}, {f32, bf16, bf16, bf16}));
  suites.push_back(suite({4, 1, 64, 40}, {f32, f16, q8_0, f32}));
  suites.push_back(suite({128, 8, 96, 64, false}, {f16, q8_0, q8_0, q8_0}));
  suites.push_back(suite({40, 32, 64, 32}, {bf16, q4_0, q4_0, q5_1}));
  suites.push_back(suite({4, 2, 256, 96}, {f32, q5_k, q3_k, mxfp4}));
  suites.push_back(suite({4, 2, 256, 128}, {bf16, iq2_xxs, iq3_s, int4_128}));
  suites.push_back(suite({8, 2, 256, 512}, {f16, q4_k, q4_k, q6_k}));
  suites.push_back(suite({4, 2, 256, 384}, {bf16, fp8_w8a8, fp8_w8a8, fp8_w8a8}));
  suites.push_back(suite({4, 2, 256, 192}, {bf16, nvfp4_256, nvfp4_256, nvfp4_64}));
  using enum Activation;
  suites.push_back(suite({6, 2, 64, 96, true, silu, true, true, true}, {f32, mxfp4, mxfp4, mxfp4}));
  suites.push_back(
      suite({6, 2, 352, 96, true, silu, true, true, true}, {bf16, mxfp4, mxfp4, mxfp4}));
  suites.push_back(suite({6, 2, 72, 40, true, silu, true, true, true}, {f32, f32, f32, f32}));
  suites.push_back(suite({6, 2, 72, 40, true, gelu, true, true}, {bf16, bf16, bf16, bf16}));
  suites.push_back(suite({6, 3, 72, 40, true, relu_squared, false}, {f16, f16, f16, f16}));
  suites.push_back(suite({6, 3, 64, 32, true, relu_squared, false, true}, {f32, f32, f32, f32}));
  return suites;
}

}  // namespace wick::test
