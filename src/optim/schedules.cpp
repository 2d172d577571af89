#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/fail.h"
#include "optim/update_rules.h"
#include "wick/optim.h"

namespace wick::optim {
namespace {

void check_count(std::string_view op, std::string_view name, std::int64_t count,
                 std::int64_t least) {
  if (count < least) fail("{}: {} must be {} or more, but is {}", op, name, least, count);
}

double share_done(std::int64_t step, std::int64_t steps) {
  return static_cast<double>(std::min(step, steps)) / static_cast<double>(steps);
}

/// `curve` falls from 1 to 0 as its argument rises from 0 to 1.
Schedule decay(std::string_view op, std::int64_t steps, double final_scale,
               double (*curve)(double)) {
  check_count(op, "steps", steps, 1);
  check_not_negative(op, "final_scale", final_scale);
  return [=](std::int64_t step) {
    check_count(op, "the step", step, 0);
    return std::lerp(final_scale, 1.0, curve(share_done(step, steps)));
  };
}

}  // namespace

Schedule cosine_schedule(std::int64_t steps, double final_scale) {
  return decay("cosine_schedule", steps, final_scale,
               [](double done) { return (1 + std::cos(std::numbers::pi * done)) / 2; });
}

Schedule linear_schedule(std::int64_t steps, double final_scale) {
  return decay("linear_schedule", steps, final_scale, [](double done) { return 1 - done; });
}

Schedule step_schedule(std::int64_t step_size, double gamma) {
  check_count("step_schedule", "step_size", step_size, 1);
  check_not_negative("step_schedule", "gamma", gamma);
  return [=](std::int64_t step) {
    check_count("step_schedule", "the step", step, 0);
    const std::int64_t drops = step / step_size;
    return std::pow(gamma, static_cast<double>(drops));
  };
}

Schedule warmup_schedule(std::int64_t steps, Schedule after) {
  check_count("warmup_schedule", "steps", steps, 0);
  return [steps, after = std::move(after)](std::int64_t step) {
    check_count("warmup_schedule", "the step", step, 0);
    if (step < steps) return share_done(step + 1, steps);
    return after ? after(step - steps) : 1;
  };
}

}  // namespace wick::optim
