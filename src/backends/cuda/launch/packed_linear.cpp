#include "backends/cuda/launch/linear_common.h"
#include "backends/cuda/launch/packed.h"

namespace wick::cuda::launch {
namespace {

constexpr int kPieceLength = 8;
constexpr int kMaxWarps = 16;
constexpr int kMinWarps = 4;
/// Enough to keep the memory busy, and few enough that the next kernel's blocks fit beside them.
constexpr std::int64_t kWarpsPerMultiprocessor = 16;

constexpr int kGemvWarps = PackedLinearParams::kGemvWarps;

/// Returns how many blocks a task takes.
std::int64_t describe_parts(const LinearArgs& args, int bands, PackedLinearParams& params) {
  const int block_rows = bands * kBandRows / (args.gated ? 2 : 1);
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

PackedLinearParams params_of(const ProductArgs& args) {
  return {.input = input_params(args),
          .reads_early = args.reads_early(),
          .epilogue = epilogue_params(args)};
}

std::string tile_types(const LinearArgs& args) {
  const auto of = [&](std::size_t part) {
    const Tensor& weight = args.weights[part < args.weights.size() ? part : 0];
    if (is_quantized(weight.dtype())) return tile_type(weight.dtype());
    return fmt::format("FloatTile<{}, {}>", weight.dtype(),
                       vector_width(kPieceLength, {weight}) > 1);
  };
  return fmt::format("{}, {}, {}", of(0), of(1), of(2));
}

std::int64_t tiles_across(const LinearArgs& args) { return ceil_div(args.x.size(1), kTileColumns); }

/// Up to `wanted` warps, which have equally many tiles, as far as can be.
int even_warps(const LinearArgs& args, std::int64_t wanted) {
  return static_cast<int>(ceil_div(tiles_across(args), ceil_div(tiles_across(args), wanted)));
}

// In both products, the number of tasks does not change how a task is computed.

void multiply_lone_inputs(Context& context, const ProductArgs& args) {
  PackedLinearParams params = params_of(args);
  // A second band shares the work on the input, unless that would leave multiprocessors idle.
  const bool has_plenty = args.out.size(1) / kBandRows > 2 * typical_multiprocessors(context);
  const int bands = args.gated || args.is_stacked() || has_plenty ? 2 : 1;
  const std::int64_t blocks = describe_parts(args, bands, params);
  int step_bytes = 0;
  for (const Tensor& weight : args.weights)
    step_bytes = std::max(step_bytes, bands * bytes_of_tile(weight.dtype()));

  const int ahead = context.target().has_async_copy() ? 2 / bands : 0;
  const int warps = even_warps(args, kGemvWarps);
  const std::string type = fmt::format("PackedGemv<{}, {}, {}, {}, {}>", epilogue_type(args),
                                       input_type(args), bands, ahead, tile_types(args));
  context.launch(
      {"packed/gemv", type, kGemvWarps * kWarpSize, 2},
      {.grid = {blocks * args.tasks.count, 1, 1},
       .threads = warps * kWarpSize,
       .shared_bytes = warps * (PackedLinearParams::kGemvWarpBytes + ahead * step_bytes)},
      params);
}

void multiply_arranged(Context& context, const ProductArgs& args) {
  PackedLinearParams params = params_of(args);
  const int task_slots = args.tasks.task_slots;
  const std::int64_t slots = std::int64_t{args.tasks.count} * task_slots;
  const std::int64_t tiles = tiles_across(args);
  const std::shared_ptr<void> arranged =
      context.allocate(tiles * kTileColumns * size_of(args.x.dtype()) * slots);
  params.input.arranged = arranged.get();
  context.launch(
      {"packed/inputs",
       fmt::format("Arrange<{}, {}, {}>", input_type(args), std::min(task_slots, 8),
                   args.is_all_blocks()),
       kMaxWarps * kWarpSize},
      {.grid = {slots, 1, 1},
       .threads = static_cast<int>(std::min<std::int64_t>(tiles, kMaxWarps)) * kWarpSize},
      params.input);

  // A second band halves the reading of the inputs, which counts when there are many.
  const int bands = args.gated || task_slots > 8 ? 2 : 1;
  const std::int64_t blocks = describe_parts(args, bands, params);
  // Fewer blocks get more warps, as far as their sums leave registers.
  const bool is_full = task_slots == max_task_slots(context.target(), args.x.dtype());
  const int max_warps = is_full ? kMaxWarps / 2 : kMaxWarps;
  const std::int64_t wanted = kWarpsPerMultiprocessor * context.target().multiprocessors / blocks;
  const int warps = even_warps(args, std::clamp<std::int64_t>(wanted, kMinWarps, max_warps));
  const std::string type = fmt::format("PackedLinear<{}, {}, {}, {}>", epilogue_type(args),
                                       task_slots, bands, tile_types(args));
  context.launch({"packed/linear", type, max_warps * kWarpSize},
                 {.grid = {blocks * args.tasks.count, 1, 1},
                  .threads = warps * kWarpSize,
                  .shared_bytes = warps * bands * task_slots * kBandRows * int{sizeof(float)}},
                 params);
}

}  // namespace

std::string input_type(const ProductArgs& args) {
  const int width = vector_width(kPieceLength, {args.x, args.norm ? args.norm->weight : Tensor()});
  return fmt::format("Input<{}, {}, {}>", args.x.dtype(), args.norm != nullptr, width > 1);
}

InputParams input_params(const ProductArgs& args) {
  return {.x = args.x.data(),
          .x_stride = args.x.stride(0),
          .depth = to_int(args.x.size(1), "a linear layer's depth"),
          .tasks = args.tasks,
          .norm_weight = args.norm ? args.norm->weight.data() : nullptr,
          .eps = args.norm ? args.norm->eps : 0};
}

ReadyInputs round_to_fp8(Context& context, const ProductArgs& args) {
  if (args.norm != nullptr && !is_plain_rms(*args.norm))
    return round_to_fp8(context, after_norm(context, args));
  const std::int64_t slots = args.x.size(0);
  ReadyInputs ready{Tensor::empty({slots, args.x.size(1) / 2}, DType::f16, args.x.device()),
                    Tensor::empty({slots}, DType::f32, args.x.device())};
  Fp8InputParams params{input_params(args.in_tasks_of(1)), data_as<float>(ready.scales)};
  params.input.arranged = ready.x.data();
  const std::int64_t shares = args.x.size(1) / Fp8InputParams::kColumns;
  const int threads =
      shares <= 2 * kWarpSize ? kWarpSize : (shares <= 2 * kThreads ? kThreads / 2 : kThreads);
  const int block = threads == kWarpSize ? kThreads : threads;
  context.launch(
      {"packed/fp8",
       fmt::format("RoundToFp8<{}, {}, {}>", input_type(args), threads, ceil_div(shares, threads)),
       block},
      {.grid = {ceil_div(slots * threads, block), 1, 1}, .threads = block}, params);
  return ready;
}

bool try_fp8_linear(Context& context, const ProductArgs& args) {
  using Params = Fp8LinearParams;
  if (!context.target().has_fp8_mma() || !args.takes_fp8_inputs() || args.x.dtype() == DType::f32)
    return false;
  const ReadyInputs inputs = round_to_fp8(context, args);
  Params params{params_of(args.in_tasks_of(Params::kSlots)), data_as<float>(inputs.scales)};
  params.layer.input.arranged = inputs.x.data();
  const std::int64_t blocks = describe_parts(args, Params::kBands, params.layer);
  context.launch(
      {"packed/fp8_linear", fmt::format("Fp8Linear<{}>", epilogue_type(args)), Params::kThreads},
      {.grid = {blocks * params.layer.input.tasks.count, 1, 1},
       .threads = Params::kThreads,
       .shared_bytes = Params::kSharedBytes},
      params);
  return true;
}

int max_task_slots(const Target& target, DType dtype) {
  return suits_tensor_cores(target, dtype) ? 32 : 8;
}

void multiply_packed(Context& context, const ProductArgs& args) {
  if (args.norm && !is_plain_rms(*args.norm)) {
    multiply_packed(context, after_norm(context, args));
  } else if (args.tasks.task_slots == 1 && args.is_all_blocks() && args.x.dtype() != DType::f32) {
    multiply_lone_inputs(context, args);
  } else {
    multiply_arranged(context, args);
  }
}

}  // namespace wick::cuda::launch
