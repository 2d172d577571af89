#include <bit>

#include "cuda/launch/linear_common.h"
#include "cuda/launch/packed.h"

namespace wick::cuda::launch {
namespace {

constexpr int kPieceLength = 8;
constexpr int kMaxWarps = 16;
constexpr int kMinWarps = 4;
/// Enough to keep the memory busy, and few enough that the next kernel's blocks fit beside them.
constexpr std::int64_t kWarpsPerMultiprocessor = 32;
/// What block_sum takes, and to spare.
constexpr int kStaticSharedBytes = 1024;

std::string input_type(const LinearArgs& args) {
  const int width = vector_width(kPieceLength, {args.x, args.norm ? args.norm->weight : Tensor()});
  return fmt::format("Input<{}, {}, {}>", args.x.dtype(), args.norm != nullptr, width > 1);
}

/// Returns how many blocks a task takes.
std::int64_t describe_parts(const LinearArgs& args, int block_rows, PackedLinearParams& params) {
  std::int64_t blocks = 0;
  std::int64_t column = 0;
  for (std::size_t i = 0; i < std::size(params.parts); ++i) {
    const bool exists = i < args.weights.size();
    const std::int64_t rows = exists ? args.weights[i].size(-2) : 0;
    params.parts[i] = {exists ? args.weights[i].data() : nullptr, to_int(rows, "a weight's height"),
                       to_int(column, "a linear layer's width"), static_cast<int>(blocks)};
    blocks += ceil_div(rows, block_rows);
    column += rows;
  }
  return args.gated ? params.parts[1].first_block : blocks;
}

/// Launch bounds, which leave a thread the registers that its tiles and sums need.
struct Budget {
  int warps, blocks;
};

Budget budget_for(const LinearArgs& args, int task_slots, int bands) {
  if (task_slots > 16) return {8, 1};
  const bool light = task_slots == 1 && args.x.dtype() != DType::f32;
  if (!light) return {kMaxWarps, 1};
  return bands == 1 ? Budget{8, 3} : Budget{8, 2};
}

/// Fewer blocks get more warps, which then have equally many tiles, as far as can be.
int warps_for(std::int64_t blocks, std::int64_t tiles, int most, const Target& target) {
  const std::int64_t wanted = kWarpsPerMultiprocessor * target.multiprocessors / blocks;

  const std::int64_t steps = ceil_div(tiles, std::clamp<std::int64_t>(wanted, kMinWarps, most));
  return static_cast<int>(ceil_div(tiles, steps));
}

}  // namespace

int max_task_slots(const Target& target, DType dtype) {
  return dtype == DType::f16 || (dtype == DType::bf16 && target.has_bf16()) ? 32 : 1;
}

void multiply_packed(Context& context, const LinearArgs& args, const Tasks& tasks) {
  const Target& target = context.target();
  const std::int64_t tiles = ceil_div(args.x.size(1), kTileColumns);
  const std::int64_t slot_bytes = tiles * kTileColumns * size_of(args.x.dtype());
  PackedLinearParams params{.input = {.x = args.x.data(),
                                      .x_stride = args.x.stride(0),
                                      .depth = to_int(args.x.size(1), "a linear layer's depth"),
                                      .rows = tasks.rows,
                                      .slots = to_int(tasks.slots, "the number of tokens"),
                                      .fan_out = static_cast<int>(tasks.fan_out),
                                      .norm_weight = args.norm ? args.norm->weight.data() : nullptr,
                                      .eps = args.norm ? args.norm->eps : 0},
                            .tasks = static_cast<int>(ceil_div(tasks.slots, tasks.task_slots)),
                            .matrices = tasks.matrices,
                            .frozen_weights = std::ranges::all_of(args.weights, is_frozen),
                            .epilogue = epilogue_params(args)};

  // A second band halves the reading of the inputs, which counts when there are many.
  const int bands = args.gated || tasks.task_slots > 8 ? 2 : 1;
  const std::int64_t blocks =
      params.tasks * describe_parts(args, (args.gated ? 1 : bands) * kBandRows, params);
  // The number of tasks does not count, so that a token's result does not depend on its company.
  const Budget budget = budget_for(args, tasks.task_slots, bands);
  const int warps = warps_for(blocks / params.tasks, tiles, budget.warps, target);
  std::int64_t shared_bytes = size_of(DType::f32) * warps * bands * tasks.task_slots * kBandRows;

  // A lone input is arranged in the block's shared memory, if it fits.
  const bool own_input =
      tasks.task_slots == 1 &&
      slot_bytes + size_of(DType::f32) * kMaxWarps * bands * kBandRows + kStaticSharedBytes <=
          target.shared_bytes;
  std::shared_ptr<void> arranged;
  if (own_input) {
    shared_bytes += slot_bytes;
  } else {
    arranged = context.allocate(slot_bytes * params.tasks * tasks.task_slots);
    params.input.arranged = arranged.get();
    context.launch(
        {"packed/inputs",
         fmt::format("Arrange<{}, {}>", input_type(args), std::min(tasks.task_slots, 8)),
         kMaxWarps * kWarpSize},
        {.grid = {tasks.slots, 1, 1},
         .threads = static_cast<int>(std::min<std::int64_t>(tiles, kMaxWarps)) * kWarpSize},
        params.input);
  }

  const auto tile_of = [&](std::size_t part) {
    return tile_type(args.weights[part < args.weights.size() ? part : 0].dtype());
  };
  const std::string type =
      fmt::format("PackedLinear<{}, {}, {}, {}, {}, {}, {}>", epilogue_type(args),
                  own_input ? input_type(args) : "Arranged", tasks.task_slots, bands, tile_of(0),
                  tile_of(1), tile_of(2));
  context.launch({"packed/linear", type, budget.warps * kWarpSize, budget.blocks},
                 {.grid = {blocks, 1, 1},
                  .threads = warps * kWarpSize,
                  .shared_bytes = static_cast<int>(shared_bytes)},
                 params);
}

}  // namespace wick::cuda::launch
