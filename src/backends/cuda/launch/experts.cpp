#include "backends/cuda/launch/linear_common.h"
#include "backends/cuda/launch/packed.h"

namespace wick::cuda::launch {
namespace {

/// Up to here, few tokens share an expert, and each choice is a task of its own.
constexpr std::int64_t kMaxUngroupedTokens = 4;
/// From this many choices for each expert on, large tasks are mostly full.
constexpr std::int64_t kCrowded = 12;
constexpr int kGroupingThreads = 1024;

/// Which experts each token takes, and with which shares.
struct Routing {
  Routing(Context& context, const ExpertsArgs& args)
      : chosen(Tensor::empty({args.x.size(0) * args.active}, DType::i32, args.x.device())),
        shares(Tensor::empty(chosen.shape(), DType::f32, args.x.device())) {
    context.launch(
        {"packed/experts", fmt::format("Route<{}>", args.logits.size(1))},
        {.grid = {ceil_div(args.x.size(0), kThreads / kWarpSize), 1, 1}},
        RoutingParams{data_as<float>(args.logits), to_int(args.x.size(0), "the number of tokens"),
                      static_cast<int>(args.active), args.renormalize, data_as<int>(chosen),
                      data_as<float>(shares)});
  }

  Tensor chosen, shares;
};

/// The tasks of both products. There are as many as any routing could need.
struct Schedule {
  Schedule(Context& context, const ExpertsArgs& args, const Routing& routing) {
    const std::int64_t choices = routing.chosen.numel();
    const std::int64_t experts = args.logits.size(1);
    tasks = {.slots = choices, .matrices = data_as<int>(routing.chosen)};
    if (args.x.size(0) <= kMaxUngroupedTokens ||
        max_task_slots(context.target(), args.x.dtype()) == 1)
      return;

    const int task_slots = choices >= kCrowded * experts ? 32 : 8;
    const std::int64_t used = std::min(experts, choices);
    const std::int64_t count = used + (choices - used) / task_slots;
    tables = Tensor::empty({count * (task_slots + 1)}, DType::i32, args.x.device());
    int* matrices = data_as<int>(tables);
    tasks = {.task_slots = task_slots,
             .slots = count * task_slots,
             .rows = matrices + count,
             .matrices = matrices};
    context.launch({"packed/experts", fmt::format("Group<{}>", experts), kGroupingThreads},
                   {.threads = kGroupingThreads},
                   GroupingParams{data_as<int>(routing.chosen), static_cast<int>(choices),
                                  to_int(tasks.slots, "the number of tokens") / task_slots,
                                  task_slots, matrices + count, matrices});
  }

  Tasks tasks;
  Tensor tables;
};

}  // namespace

bool experts(Context& context, const ExpertsArgs& args) {
  const Routing routing(context, args);
  const Schedule schedule(context, args, routing);
  const std::int64_t choices = routing.chosen.numel();
  const Tensor hidden =
      Tensor::empty({choices, args.gate.size(1)}, args.x.dtype(), args.x.device());
  const Tensor results = Tensor::empty({choices, args.x.size(1)}, DType::f32, args.x.device());

  Tasks from_tokens = schedule.tasks;
  from_tokens.fan_out = args.active;
  const std::array gate_up = {args.gate, args.up};
  multiply_packed(context,
                  {.x = args.x,
                   .weights = gate_up,
                   .activation = args.activation,
                   .gated = true,
                   .out = hidden},
                  from_tokens);
  multiply_packed(context, {.x = hidden, .weights = {&args.down, 1}, .out = results},
                  schedule.tasks);

  const LinearArgs ending{.x = args.x, .residual = args.residual, .out = args.out};
  context.launch({"packed/experts", fmt::format("Mix<{}>", epilogue_type(ending))},
                 over_items(args.out.numel()),
                 MixingParams{data_as<float>(results), data_as<float>(routing.shares),
                              static_cast<int>(args.active), epilogue_params(ending)});
  return true;
}

}  // namespace wick::cuda::launch
