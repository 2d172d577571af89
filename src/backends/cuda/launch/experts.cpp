#include "backends/cuda/launch/linear_common.h"
#include "backends/cuda/launch/packed.h"

namespace wick::cuda::launch {
namespace {

/// Up to here, few tokens share an expert, and each choice is a task of its own.
constexpr std::int64_t kMaxUngroupedTokens = 4;
/// From this many choices for each expert on, large tasks are mostly full.
constexpr std::int64_t kCrowded = 12;
constexpr int kGroupingThreads = 1024;

/// The tasks of the products with [tokens, active] choices. There are as many as any could need.
struct Schedule {
  Schedule(Context& context, const Tensor& chosen, std::int64_t experts, DType dtype) {
    const std::int64_t choices = chosen.numel();
    tasks = {.slots = choices, .matrices = data_as<int>(chosen)};
    if (chosen.size(0) <= kMaxUngroupedTokens || max_task_slots(context.target(), dtype) == 1)
      return;

    const int task_slots = choices >= kCrowded * experts ? 32 : 8;
    const std::int64_t used = std::min(experts, choices);
    const std::int64_t count = used + (choices - used) / task_slots;
    tables = Tensor::empty({count * (task_slots + 1)}, DType::i32, chosen.device());
    int* matrices = data_as<int>(tables);
    tasks = {.task_slots = task_slots,
             .slots = count * task_slots,
             .rows = matrices + count,
             .matrices = matrices};
    context.launch({"packed/experts", fmt::format("Group<{}>", experts), kGroupingThreads},
                   {.threads = kGroupingThreads},
                   GroupingParams{data_as<int>(chosen), static_cast<int>(choices),
                                  to_int(tasks.slots, "the number of tokens") / task_slots,
                                  task_slots, matrices + count, matrices, context.index_fault()});
  }

  /// For inputs of which each stands for this many choices.
  Tasks fanned_out(std::int64_t fan_out) const {
    Tasks result = tasks;
    result.fan_out = fan_out;
    return result;
  }

  Tasks tasks;
  Tensor tables;
};

}  // namespace

bool grouped_linear(Context& context, const GroupedLinearArgs& args) {
  const Schedule schedule(context, args.experts, args.weights.size(0), args.x.dtype());
  multiply_packed(context, {.x = args.x, .weights = {&args.weights, 1}, .out = args.out},
                  schedule.fanned_out(args.out.size(0) / args.x.size(0)));
  return true;
}

bool experts(Context& context, const ExpertsArgs& args) {
  const fast::Mixture& mixture = args.mixture;
  if (mixture.gate_bias.defined() || mixture.up_bias.defined() || mixture.down_bias.defined() ||
      !mixture.gate.defined() || mixture.clamped) {
    return false;
  }
  const Tensor& chosen = args.routing.experts;
  const Schedule schedule(context, chosen, mixture.gate.size(0), args.x.dtype());
  const Tensor hidden =
      Tensor::empty({chosen.numel(), mixture.gate.size(1)}, args.x.dtype(), args.x.device());
  const Tensor results =
      Tensor::empty({chosen.numel(), args.x.size(1)}, DType::f32, args.x.device());

  const std::array gate_up = {mixture.gate, mixture.up};
  multiply_packed(context,
                  {.x = args.x,
                   .weights = gate_up,
                   .activation = args.activation,
                   .gated = true,
                   .out = hidden},
                  schedule.fanned_out(chosen.size(1)));
  multiply_packed(context, {.x = hidden, .weights = {&mixture.down, 1}, .out = results},
                  schedule.tasks);

  const LinearArgs ending{.x = args.x, .residual = args.residual, .out = args.out};
  context.launch({"packed/experts", fmt::format("Mix<{}>", epilogue_type(ending))},
                 over_items(args.out.numel()),
                 MixingParams{data_as<float>(results), data_as<float>(args.routing.weights),
                              static_cast<int>(chosen.size(1)), epilogue_params(ending)});
  return true;
}

}  // namespace wick::cuda::launch
