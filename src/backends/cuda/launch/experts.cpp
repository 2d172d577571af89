#include "backends/cuda/kernels/experts.cuh"

#include <array>
#include <span>

#include "backends/cuda/kernels/hopper_linear/params.h"
#include "backends/cuda/launch/linear_common.h"

namespace wick::cuda::launch {
namespace {

/// From this many choices for each expert on, small tasks would read its weights too often.
constexpr std::int64_t kCrowded = 12;
constexpr std::int64_t kCrowdedOnHopper = 20;

/// Runs a chain of products on the experts that [tokens, active] choices name. Each takes the
/// result of the one before, and the last one's has a row for each choice.
class GroupedProducts {
 public:
  GroupedProducts(Context& context, const Tensor& chosen, std::span<ProductArgs> products)
      : context_(context),
        chosen_(chosen),
        products_(products),
        choices_(to_int(chosen.numel(), "the number of tokens")),
        experts_(static_cast<int>(products.front().weights.front().size(0))),
        fan_out_(static_cast<int>(choices_ / products.front().x.size(0))) {
    products.front().knows_tasks = is_frozen(chosen);
  }

  void run() {
    const int most = max_task_slots(context_.target(), products_.front().x.dtype());
    // Few tokens rarely share an expert.
    if (chosen_.size(0) <= kMaxGemvTokens) return run_choice_by_choice();
    const int task_slots = choices_ >= kCrowdedOnHopper * experts_ ? kWideSlots : kNarrowSlots;
    const auto suits = [&](const ProductArgs& args) {
      return runs_on_hopper(context_, args, task_slots);
    };
    if (std::ranges::all_of(products_, suits)) {
      run_grouped(ready_for_hopper(context_, products_.front(), task_slots), task_slots,
                  HopperLinearParams::slot_unit(task_slots), multiply_on_hopper);
    } else {
      run_grouped({after_norm(context_, products_.front()).x},
                  choices_ >= kCrowded * experts_ ? most : 8, 1, multiply_packed);
    }
  }

 private:
  void run_choice_by_choice() {
    for (ProductArgs& args : products_) {
      args.tasks = {.matrices = data_as<int>(chosen_),
                    .count = choices_,
                    .task_slots = 1,
                    .slots = choices_,
                    .fan_out = &args == &products_.front() ? fan_out_ : 1,
                    .matrix_count = experts_,
                    .fault = context_.index_fault()};
      multiply_lone_slots(context_, args);
    }
  }

  /// The inputs are made ready before they are copied for each choice.
  void run_grouped(const ReadyInputs& inputs, int task_slots, int unit,
                   decltype(multiply_packed)& multiply) {
    ProductArgs& first = products_.front();
    first.knows_tasks = false;
    first.norm = nullptr;
    // As many tasks as any routing could need.
    const int used = std::min(experts_, choices_);
    const int tasks = used + (choices_ - used) / task_slots;
    const std::shared_ptr<void> tables =
        context_.allocate(std::int64_t{tasks} * std::int64_t{sizeof(Task)} +
                          (experts_ + 2LL * choices_) * size_of(DType::i32));
    auto* const listed = static_cast<Task*>(tables.get());
    auto* const starts = reinterpret_cast<int*>(listed + tasks);
    int* const rows = starts + experts_ + choices_;
    const GroupingParams groups{.chosen = data_as<int>(chosen_),
                                .choices = choices_,
                                .experts = experts_,
                                .task_count = tasks,
                                .task_slots = task_slots,
                                .unit = unit,
                                .tasks = listed,
                                .starts = starts,
                                .places = starts + experts_,
                                .fault = context_.index_fault()};
    const auto threads = static_cast<int>(
        round_up(std::clamp(choices_, experts_, GroupingParams::kThreads), kWarpSize));
    context_.launch({"experts", "Group", GroupingParams::kThreads}, {.threads = threads}, groups);
    first.ready = gathered(inputs, groups, rows);
    if (!inputs.scales.defined()) first.x = first.ready->x;

    for (ProductArgs& args : products_) {
      args.tasks = {.listed = listed,
                    .rows = &args == &products_.back() ? rows : nullptr,
                    .count = tasks,
                    .task_slots = task_slots,
                    .slots = choices_,
                    .fan_out = 1};
      multiply(context_, args);
    }
  }

  ReadyInputs gathered(const ReadyInputs& ready, const GroupingParams& groups, int* rows) {
    const Tensor& x = ready.x;
    Tensor scales =
        ready.scales.defined() ? Tensor::empty({choices_}, DType::f32, x.device()) : Tensor();
    Tensor inputs = Tensor::empty({choices_, x.size(1)}, x.dtype(), x.device());
    const int width = vector_width(8, {x});
    Launch shape = over_rows(x.size(0), x.size(1) / width, 1);
    shape.threads = std::min(shape.threads, kThreads);
    context_.launch(
        {"experts", fmt::format("Gather<{}, {}>", x.dtype(), width)}, shape,
        GatheringParams{groups, x.data(), x.stride(0), to_int(x.size(1), "a linear layer's depth"),
                        fan_out_, inputs.data(), rows, data_as<float>(ready.scales),
                        data_as<float>(scales)});
    return {inputs, scales};
  }

  Context& context_;
  const Tensor& chosen_;
  std::span<ProductArgs> products_;
  int choices_, experts_;
  /// How many choices share a row of the first product's x.
  int fan_out_;
};

void mix(Context& context, const ExpertsArgs& args, const Tensor& results) {
  constexpr int kMixThreads = 64;
  const ProductArgs ending({.x = args.x, .residual = args.residual, .out = args.out});
  const int width = vector_width(8, {args.residual, args.out});
  context.launch(
      {"experts", fmt::format("Mix<{}, {}>", epilogue_type(ending), width)},
      {.grid = {args.out.size(0), ceil_div(args.out.size(1) / width, kMixThreads), 1},
       .threads = kMixThreads},
      MixingParams{results.data(), data_as<float>(args.routing.weights),
                   static_cast<int>(args.routing.experts.size(1)), epilogue_params(ending)});
}

}  // namespace

bool grouped_linear(Context& context, const GroupedLinearArgs& args) {
  ProductArgs product({.x = args.x, .weights = {&args.weights, 1}, .out = args.out});
  GroupedProducts(context, args.experts, {&product, 1}).run();
  return true;
}

bool experts(Context& context, const ExpertsArgs& args) {
  const fast::Mixture& mixture = args.mixture;
  const bool gated = mixture.gate.defined();
  // Blocks and floats take their inputs in different orders.
  if (gated && is_quantized(mixture.gate.dtype()) != is_quantized(mixture.up.dtype())) return false;
  const Tensor& chosen = args.routing.experts;
  const auto for_each_choice = [&](std::int64_t width) {
    return Tensor::empty({chosen.numel(), width}, args.x.dtype(), args.x.device());
  };
  const Tensor hidden = for_each_choice(mixture.up.size(1));
  const Tensor results = for_each_choice(args.x.size(1));

  const std::array gate_up = {mixture.gate, mixture.up};
  ProductArgs up({.x = args.x,
                  .weights = std::span(gate_up).last(gated ? 2 : 1),
                  .bias = gated ? mixture.gate_bias : mixture.up_bias,
                  .norm = args.norm,
                  .activation = args.activation,
                  .gated = gated,
                  .out = hidden});
  if (gated) up.up_bias = mixture.up_bias;
  up.clamped = mixture.clamped;
  std::array products{
      up,
      ProductArgs(
          {.x = hidden, .weights = {&mixture.down, 1}, .bias = mixture.down_bias, .out = results})};
  GroupedProducts(context, chosen, products).run();
  mix(context, args, results);
  return true;
}

}  // namespace wick::cuda::launch
