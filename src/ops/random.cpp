#include "ops/random.h"

#include <bit>
#include <cmath>
#include <mutex>

#include "core/backend.h"
#include "core/entropy.h"
#include "core/fail.h"
#include "core/noise.h"
#include "core/os/fork.h"
#include "core/tape.h"
#include "ops/arguments.h"
#include "ops/float_format.h"
#include "ops/fused.h"
#include "ops/promotion.h"

namespace wick {
namespace {

struct RandomStream {
  RandomStream() {
    os::on_fork({.before = [] { shared().mutex.lock(); },
                 .in_parent = [] { shared().mutex.unlock(); },
                 .in_child =
                     [] {
                       RandomStream& stream = shared();
                       if (stream.is_from_entropy()) stream.adopt({.seed = random_bits()});
                       stream.mutex.unlock();
                     }});
  }

  static RandomStream& shared() {
    // Never destroyed: other threads may draw while the process exits.
    static RandomStream& stream = *new RandomStream;
    return stream;
  }

  // Judged by the seed, so that saving a state and setting it again changes nothing.
  bool is_from_entropy() const { return state.seed == entropy; }
  void adopt(const RandomState& from_entropy) {
    state = from_entropy;
    entropy = state.seed;
  }

  std::mutex mutex;
  std::uint64_t entropy = random_bits();
  RandomState state{.seed = entropy};
};

/// A seed for one op.
std::uint64_t next_seed() {
  return Replay::seed([]() -> std::uint64_t {
    RandomStream& stream = RandomStream::shared();
    const std::lock_guard lock(stream.mutex);
    return noise::stream_key(stream.state.seed, stream.state.draws++);
  });
}

Tensor uniform_values(const Shape& shape, DType dtype, Device device) {
  Tensor out = Tensor::empty(shape, dtype, device);
  const std::uint64_t seed = next_seed();
  if (out.numel() > 0) Backend::of(device).fill_uniform({seed, out});
  return out;
}

void check_is_float(std::string_view op, DType dtype) {
  if (!is_floating_point(dtype))
    fail("{}: dtype must be f32, f16, bf16 or f64, but is {}", op, dtype);
}

/// `values` that are below `end`, in a float dtype. Rounding to the nearest could reach it.
Tensor rounded_below(const Tensor& values, double end, DType dtype) {
  return minimum(values, FloatFormat::of(dtype).last_below(end)).to(dtype);
}

}  // namespace

void manual_seed(std::uint64_t seed) { set_rng_state({.seed = seed}); }

RandomState get_rng_state() {
  RandomStream& stream = RandomStream::shared();
  const std::lock_guard lock(stream.mutex);
  return stream.state;
}

void set_rng_state(const RandomState& state) {
  RandomStream& stream = RandomStream::shared();
  const std::lock_guard lock(stream.mutex);
  stream.state = state;
}

bool is_seeded_by_entropy() {
  RandomStream& stream = RandomStream::shared();
  const std::lock_guard lock(stream.mutex);
  return stream.is_from_entropy();
}

void resume_entropy_stream(const RandomState& state) {
  RandomStream& stream = RandomStream::shared();
  const std::lock_guard lock(stream.mutex);
  stream.adopt(state);
}

Tensor rand(const Shape& shape, DType dtype, Device device) {
  check_is_float("rand", dtype);
  const Tensor values = uniform_values(shape, wide_dtype(dtype), device);
  return values.dtype() == dtype ? values : rounded_below(values, 1, dtype);
}

Tensor random_uniform(double low, double high, const Shape& shape, DType dtype, Device device) {
  check_is_float("uniform_", dtype);
  if (low > high || !std::isfinite(high - low)) {
    fail("uniform_: the bounds must be finite and in order, but are {} and {}", low, high);
  }
  for (const double bound : {low, high}) checked_element("uniform_", bound, dtype);
  const Tensor values = uniform_values(shape, wide_dtype(dtype), device);
  values.mul_(high - low);
  values.add_(low);
  return low < high ? rounded_below(values, high, dtype) : values.to(dtype);
}

Tensor random_normal(double mean, double deviation, const Shape& shape, DType dtype,
                     Device device) {
  check_is_float("normal_", dtype);
  if (std::isnan(deviation) || deviation < 0) {
    fail("normal_: std must be 0 or more, but is {}", deviation);
  }
  const Tensor values = randn(shape, wide_dtype(dtype), device);
  values.mul_(deviation);
  values.add_(mean);
  return values.to(dtype);
}

Tensor randn(const Shape& shape, DType dtype, Device device) {
  return randn(shape, next_seed(), dtype, device);
}

Tensor randn(const Shape& shape, std::uint64_t seed, DType dtype, Device device) {
  check_is_float("randn", dtype);
  Tensor out = Tensor::empty(shape, dtype, device);
  fill_normal(out, seed, 1);
  return out;
}

void fill_normal(const Tensor& out, std::uint64_t seed, float deviation) {
  Argument("fill_normal", "out", out).real().writable();
  if (out.numel() == 0) return;
  Backend& backend = Backend::of(out);
  if (out.is_contiguous()) {
    backend.fill_normal({seed, deviation, out});
  } else {
    const Tensor values = Tensor::empty(out.shape(), out.dtype(), out.device());
    backend.fill_normal({seed, deviation, values});
    backend.copy({values, out});
  }
}

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, DType dtype,
               Device device) {
  // Beyond this, the remainders of 63 random bits would be measurably uneven.
  constexpr std::uint64_t kMaxRange = std::uint64_t{1} << 53;
  const std::uint64_t range = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  if (low >= high || range > kMaxRange) {
    fail("randint: high must be 1 to 2^53 above low, but they are {} and {}", high, low);
  }
  for (const std::int64_t bound : {low, high - 1}) checked_element("randint", bound, dtype);
  if (dtype == DType::boolean && (low < 0 || high > 2)) {
    fail("randint: bools lie from 0 up to 2, but low and high are {} and {}", low, high);
  }
  const Tensor values = remainder(uniform_values(shape, DType::i64, device), range) + low;
  if (!is_floating_point(dtype)) return values.to(dtype);
  return rounded_below(values.to(wide_dtype(dtype)), static_cast<double>(high), dtype);
}

Tensor randperm(std::int64_t count, Device device) {
  if (count < 0) fail("randperm: count must be 0 or more, but is {}", count);
  return sort(uniform_values({count}, DType::i64, device)).indices;
}

Tensor multinomial(const Tensor& weights, std::int64_t samples, bool replacement) {
  const Argument argument = Argument("multinomial", "weights", weights).real().min_rank(1);
  const std::int64_t choices = weights.size(-1);
  if (choices == 0) argument.reject("have choices", fmt::format("is {}", weights.shape()));
  if (samples < 1 || (!replacement && samples > choices)) {
    fail("multinomial: cannot draw {} of {} choices{}", samples, choices,
         replacement ? "" : " without replacement");
  }
  const NoGrad unrecorded;
  if (const Device able = device_with_f64(weights.device()); able != weights.device()) {
    return multinomial(weights.to(able), samples, replacement).to(weights.device());
  }
  const Tensor wide = weights.to(DType::f64);
  if (!all(all(ge(wide, 0) & isfinite(wide), -1) & any(wide, -1)).item<bool>()) {
    argument.reject("be finite, 0 or more, and in no row all 0", "are not");
  }
  // Scaled, so that their total cannot overflow.
  const Tensor shares = wide / amax(wide, -1, /*keepdim=*/true);
  Shape shape = weights.shape();
  if (!replacement) {
    // Each choice runs a race with an exponential time, at a rate that is its weight.
    const Tensor times = -log1p(-rand(shape, DType::f64, weights.device()));
    return topk(where(gt(shares, 0), shares / times, -1), samples).indices;
  }
  // Bisects for the first running total above each draw.
  shape[shape.rank() - 1] = samples;
  const Tensor totals = cumsum(shares, -1);
  const Tensor draws = rand(shape, DType::f64, weights.device()) * totals.narrow(-1, -1, 1);
  Tensor found = zeros(shape, DType::i64, weights.device());
  for (auto step = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(choices)); step > 0;
       step /= 2) {
    const Tensor further = found + step;
    const Tensor passed = gather(totals, -1, minimum(further, choices) - 1);
    found = where(le(passed, draws) & lt(further, choices), further, found);
  }
  return found;
}

Tensor dropout(const Tensor& x, double p, bool training) {
  Argument("dropout", "x", x).real();
  if (std::isnan(p) || p < 0 || p > 1) {
    fail("dropout: p must be from 0 to 1, but is {}", p);
  }
  if (!training || p == 0) return x;
  const Tensor kept = ge(uniform_values(x.shape(), DType::f32, x.device()), p);
  return where(kept, x, 0) * (p < 1 ? 1 / (1 - p) : 0);
}

}  // namespace wick
