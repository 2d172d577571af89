#include "backends/cuda/kernels/hopper_linear/params.h"
#include "backends/cuda/launch/linear_common.h"
#include "backends/cuda/launch/packed.h"
#include "backends/cuda/launch/wgmma.h"
#include "core/block_formats.h"

namespace wick::cuda::launch {
namespace {

using HopperLinear = HopperLinearParams;

int narrow_slots(int task_slots) {
  if (task_slots <= kNarrowSlots) return kNarrowSlots;
  return task_slots <= kMediumSlots ? kMediumSlots : kBroadSlots;
}

/// The template arguments of Pipeline that follow from the size of a task.
struct PipelineShape {
  PipelineShape(const ProductArgs& args, int task_slots, const Target& target)
      : is_wide(args.is_stacked() ? task_slots > kNarrowSlots : args.x.size(0) > kBroadSlots),
        slots(is_wide ? kWideSlots : narrow_slots(task_slots)),
        has_fp8_inputs(slots > kNarrowSlots && args.takes_fp8_inputs()),
        sharers(is_wide ? 2 : 1),
        // A second block fetches its weights while the first, or the kernel in front, still runs.
        resident(slots == kNarrowSlots ? 2 : 1) {
    constexpr int kReservedBytes = 1024;
    constexpr int kMaxWeightStages = 6;
    constexpr int kBytesUnderWay = 64 << 10;
    constexpr int kPanelBytes = HopperLinear::kPanelBytes;
    int step_bytes = 0;
    for (const Tensor& weight : args.weights) {
      const int row_bytes =
          is_quantized(weight.dtype()) ? bytes_of_tile(weight.dtype()) / kBandRows : kPanelBytes;
      step_bytes = std::max(step_bytes, HopperLinear::kTileRows * row_bytes);
    }
    const int fixed =
        HopperLinear::kControlBytes + (is_wide ? 2 * HopperLinear::kTileRows * slots : 0);
    const int room = (target.shared_bytes + kReservedBytes) / resident - kReservedBytes - fixed;
    // A panel of blocks is soon multiplied, so more inputs have to be under way.
    const int wanted = args.is_all_blocks() ? (slots == kNarrowSlots ? 8 : 6) : 4;
    input_stages = std::min(wanted, (room - 2 * step_bytes) / (slots * kPanelBytes));
    weight_stages =
        std::min((room - input_stages * slots * kPanelBytes) / step_bytes, kMaxWeightStages);
    steps_under_way = is_wide
                          ? weight_stages
                          : std::max((kBytesUnderWay / resident + step_bytes / 2) / step_bytes, 1);
    shared_bytes = fixed + input_stages * slots * kPanelBytes + weight_stages * step_bytes;
  }

  int threads() const {
    return is_wide ? HopperLinear::kWideThreads : HopperLinear::kNarrowThreads;
  }

  bool is_wide;
  int slots;
  bool has_fp8_inputs;
  int sharers, resident;
  int input_stages, weight_stages, steps_under_way, shared_bytes;
};

bool suits_hopper_linear(const ProductArgs& args, const PipelineShape& shape) {
  const DType dtype = args.x.dtype();
  const auto suits = [&](const Tensor& weight) {
    return weight.size(-2) % 8 == 0 && weight.size(-2) > 0 &&
           (args.is_all_blocks() ? !has_grid(weight.dtype())
                                 : weight.dtype() == dtype && rows_are_aligned(weight, 8));
  };
  return dtype != DType::f32 && (!shape.is_wide || args.out.dtype() == dtype) &&
         (args.x.size(0) == 1 || args.x.stride(0) >= args.x.size(1)) &&
         std::ranges::all_of(args.weights, suits) &&
         vector_width(8, {args.x, args.bias, args.up_bias, args.residual, args.out}) == 8;
}

Kernel hopper_linear_kernel(const ProductArgs& args, const PipelineShape& shape) {
  const DType dtype = args.x.dtype();
  const auto weights = [&](std::size_t part) -> std::string {
    const DType stored = args.weights[part < args.weights.size() ? part : 0].dtype();
    if (shape.has_fp8_inputs) return "Fp8Weights";
    if (!is_quantized(stored)) return fmt::format("FloatWeights<{}>", dtype);
    return fmt::format("BlockWeights<{}, wick::blocks::{}>", dtype, stored);
  };
  return {
      .file = shape.is_wide ? "hopper_linear/wide" : "hopper_linear/narrow",
      .type = fmt::format("{}Linear<Pipeline<{}, {}, {}, {}, {}, {}, {}, {}>>",
                          shape.is_wide ? "Wide" : "Narrow", epilogue_type(args), shape.slots,
                          shape.weight_stages, shape.input_stages, shape.sharers, weights(0),
                          weights(1), weights(2)),
      .max_threads = shape.threads(),
      .min_blocks = shape.resident,
      .definitions = [inputs = shape.has_fp8_inputs ? DType::f8_e4m3 : dtype, slots = shape.slots] {
        std::set<int> widths;
        for (int width = slots; width >= HopperLinear::least_width(slots);
             width -= HopperLinear::slot_unit(slots))
          widths.insert(width);
        return wgmma_definitions(inputs, widths);
      }};
}

int tiles_of_part(const ProductArgs& args, const Tensor& weight) {
  return static_cast<int>(
      ceil_div(weight.size(-2), args.gated ? HopperLinear::kHalfRows : HopperLinear::kTileRows));
}

int tiles_of_layer(const ProductArgs& args) {
  int tiles = 0;
  for (const Tensor& weight : args.weights.first(args.gated ? 1 : args.weights.size()))
    tiles += tiles_of_part(args, weight);
  return tiles;
}

/// Shares out the steps of a narrow product. Returns the room for its sums.
std::shared_ptr<void> share_out_steps(Context& context, const ProductArgs& args,
                                      const PipelineShape& shape, HopperLinear& params) {
  /// Meeting the other blocks is not worth it for fewer columns, or with more blocks for a tile.
  constexpr std::int64_t kLeastColumns = 256;
  constexpr std::int64_t kMaxSharers = 16;
  const std::int64_t depth = params.depth;
  const std::int64_t steps =
      params.tiles *
      ceil_div(depth, args.is_all_blocks() ? kTileColumns : HopperLinear::kPanelPairs);
  const std::int64_t sharers = std::clamp<std::int64_t>(depth / kLeastColumns, 1, kMaxSharers);
  const std::int64_t fitting =
      std::min(shape.resident * context.target().multiprocessors, HopperLinear::kMaxSharingBlocks);
  // A block that stays within one tile ends sooner, which is worth some idle multiprocessors.
  const std::int64_t aligned =
      params.tiles * std::clamp<std::int64_t>(fitting / params.tiles, 1, sharers);
  const bool is_aligned = 10 * aligned >= 7 * round_up(aligned, fitting);
  params.task_blocks = static_cast<int>(
      args.is_stacked() ? params.tiles
                        : (is_aligned ? aligned : std::min(fitting, params.tiles * sharers)));
  params.block_steps = to_int(steps, "a product's step count") / params.task_blocks;
  params.longer_blocks = static_cast<int>(steps % params.task_blocks);
  if (params.task_blocks == params.tiles) return nullptr;
  return context.allocate(2LL * params.task_blocks * HopperLinear::sums_bytes(shape.slots));
}

/// The size of task with which a wide product's last round of tiles ends soonest.
int wide_task_slots(const ProductArgs& args, const Target& target) {
  /// What a tile's weights cost, in slots.
  constexpr std::int64_t kOverhead = 32;
  const auto cost = [&](int slots) {
    const std::int64_t tiles = ceil_div(args.x.size(0), slots) * tiles_of_layer(args);
    return ceil_div(tiles, target.multiprocessors) * (slots + kOverhead);
  };
  return std::ranges::min({kWideSlots, 160, 128, 96, 64}, {}, cost);
}

}  // namespace

bool runs_on_hopper(Context& context, const ProductArgs& args, int task_slots) {
  if (!context.target().has_wgmma()) return false;
  const PipelineShape shape(args, task_slots, context.target());
  return suits_hopper_linear(args, shape) &&
         context.compiles<HopperLinear>(hopper_linear_kernel(args, shape));
}

ReadyInputs ready_for_hopper(Context& context, const ProductArgs& args, int task_slots) {
  return PipelineShape(args, task_slots, context.target()).has_fp8_inputs
             ? round_to_fp8(context, args)
             : ReadyInputs{after_norm(context, args).x};
}

void multiply_on_hopper(Context& context, const ProductArgs& args) {
  /// So many tasks' inputs stay in the L2 cache while the weights pass through it.
  constexpr int kTaskGroup = 8;
  const Target& target = context.target();
  const PipelineShape shape(args, args.tasks.task_slots, target);
  const ReadyInputs inputs =
      args.ready ? *args.ready : ready_for_hopper(context, args, args.tasks.task_slots);
  HopperLinear params{.x = panels_of(context, inputs.x, HopperLinear::slot_unit(shape.slots)),
                      .x_scales = data_as<float>(inputs.scales),
                      .depth = to_int(args.x.size(1), "a linear layer's depth"),
                      .tiles = tiles_of_layer(args),
                      .tasks = args.tasks,
                      .task_group = args.is_stacked() ? 1 : kTaskGroup,
                      .steps_under_way = shape.steps_under_way,
                      .reads_early = args.reads_early(),
                      .reads_once = args.is_stacked() ? !shape.is_wide : args.tasks.count == 1,
                      .epilogue = epilogue_params(args)};
  for (HopperLinear::Part& part : params.parts) part.first_tile = params.tiles + shape.sharers;
  for (int i = 0, column = 0, tile = 0; const Tensor& weight : args.weights) {
    const int rows = to_int(weight.size(-2), "a weight's height");
    params.parts[i++] = {args.is_all_blocks() ? TensorMap{}
                                              : panels_of(context, weight, HopperLinear::kHalfRows,
                                                          params.reads_once),
                         weight.data(), rows, column, tile};
    column += rows;
    tile += tiles_of_part(args, weight);
  }

  const std::shared_ptr<void> sums =
      shape.is_wide ? nullptr : share_out_steps(context, args, shape, params);
  params.sums = sums.get();
  const std::int64_t places =
      to_int(args.tasks.count * ceil_div(params.tiles, shape.sharers), "a product's tile count");
  const std::int64_t blocks =
      shape.is_wide
          ? std::min<std::int64_t>(places, target.multiprocessors / shape.sharers) * shape.sharers
          : std::int64_t{args.tasks.count} * params.task_blocks;
  context.launch(hopper_linear_kernel(args, shape),
                 {.grid = {blocks, 1, 1},
                  .threads = shape.threads(),
                  .shared_bytes = shape.shared_bytes,
                  .cluster = shape.sharers},
                 params);
}

bool try_hopper_linear(Context& context, const ProductArgs& args) {
  /// Up to here the portable kernel is faster, as its blocks never wait for each other.
  constexpr std::int64_t kFewTokens = 16;
  const std::int64_t tokens = args.x.size(0);
  // From there on, cuBLASLt multiplies floats as fast.
  if (!context.target().has_wgmma() || tokens <= kFewTokens ||
      (!args.is_all_blocks() && tokens > kNarrowSlots)) {
    return false;
  }
  for (const int slots : {kMediumSlots, kBroadSlots}) {
    if (tokens <= slots) break;
    ProductArgs fewer = args;
    fewer.x = args.x.narrow(0, 0, slots);
    const PipelineShape shape(fewer, slots, context.target());
    if (suits_hopper_linear(fewer, shape))
      context.expect<HopperLinear>(hopper_linear_kernel(fewer, shape));
  }
  const int task_slots =
      tokens <= kBroadSlots ? static_cast<int>(tokens) : wide_task_slots(args, context.target());
  if (!runs_on_hopper(context, args, task_slots)) return false;
  multiply_on_hopper(context, args.in_tasks_of(task_slots));
  return true;
}

}  // namespace wick::cuda::launch
