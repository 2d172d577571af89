#include "core/backend.h"
#include "core/tape.h"
#include "ops/arguments.h"
#include "ops/composed.h"
#include "ops/promotion.h"

namespace wick {

void adamw(const AdamWArgs& args) {
  const NoGrad unrecorded;
  const Tensor& parameter = args.parameter;
  Arguments check("adamw");
  check("parameter", parameter).real().writable();
  check("gradient", args.gradient)
      .dtype(parameter.dtype())
      .shape(parameter.shape(), "the parameter's shape");
  bool suits_kernel = fits_f32(parameter.dtype()) && parameter.is_contiguous();
  for (const Tensor* state : {&args.master, &args.mean, &args.mean_square}) {
    check("its state", *state)
        .dtype(wide_dtype(parameter.dtype()))
        .shape(parameter.shape(), "the parameter's shape")
        .writable();
    suits_kernel &= state->is_contiguous();
  }
  if (!suits_kernel) return composed::adamw(args);
  if (parameter.numel() == 0) return;
  AdamWArgs ready = args;
  ready.gradient = args.gradient.contiguous();
  if (!Backend::of(parameter).adamw(ready)) composed::adamw(ready);
}

void composed::adamw(const AdamWArgs& args) {
  const AdamWStep& step = args.step;
  const Tensor g = widened(args.gradient);
  args.mean.add_((g - args.mean) * step.mean_rate);
  args.mean_square.add_((g * g - args.mean_square) * step.square_rate);
  const Tensor spread = sqrt(args.mean_square) * step.root_correction + step.eps;
  const Tensor value = args.master * step.decay - args.mean * step.size / spread;
  args.master.copy_(value);
  args.parameter.copy_(value);
}

}  // namespace wick
