#include "cuda/launch/packed.h"

// The kernels that work along one dimension.
namespace wick::cuda::launch {
namespace {

constexpr int kMaxThreads = 1024;

/// A block for each row, with a few of the row's items for each thread.
Launch over_rows(std::int64_t rows, std::int64_t items, int items_per_thread) {
  const std::int64_t threads = round_up(ceil_div(items, items_per_thread), kWarpSize);
  return {.grid = {rows, 1, 1},
          .threads = static_cast<int>(std::clamp<std::int64_t>(threads, kWarpSize, kMaxThreads))};
}

AxisParams along_middle(const Tensor& x, const Tensor& out) {
  return {x.data(), out.data(), x.size(0), x.size(1), x.size(2)};
}

}  // namespace

void reduce(Context& context, ReduceOp op, const Tensor& x, const Tensor& out) {
  constexpr std::array kNames = {"Sum", "Mean", "Max", "ArgMax"};
  const bool along_rows = x.size(2) == 1 && x.size(1) >= kWarpSize;
  const std::string type =
      fmt::format("Reduce<{}, {}, {}, {}>", kNames.at(static_cast<std::size_t>(op)), x.dtype(),
                  out.dtype(), along_rows);
  context.launch({"reduce", type, kMaxThreads},
                 along_rows ? over_rows(x.size(0), x.size(1), 8) : over_items(out.numel()),
                 along_middle(x, out));
}

void softmax(Context& context, const Tensor& x, bool log, const Tensor& out) {
  context.launch({"softmax", fmt::format("Softmax<{}, {}>", x.dtype(), log), kMaxThreads},
                 over_rows(x.size(0), x.size(1), 8),
                 AxisParams{x.data(), out.data(), x.size(0), x.size(1), 1});
}

void norm(Context& context, const Tensor& x, const Norm& norm, const Tensor& out) {
  const int width = vector_width(8, {x, norm.weight, norm.bias, out});
  const std::int64_t vectors = x.size(1) / width;
  const bool is_short = vectors <= kWarpSize * NormParams::kVectorsPerLane;
  const std::string type =
      fmt::format("Normalize<{}, {}, {}, {}>", is_short ? "ShortRow" : "LongRow", x.dtype(), width,
                  norm.centered);
  const Launch by_warps{.grid = {ceil_div(x.size(0), kThreads / kWarpSize), 1, 1}};
  context.launch({"norm", type, kMaxThreads},
                 is_short ? by_warps : over_rows(x.size(0), vectors, 2),
                 NormParams{x.data(), norm.weight.data(), data_as<void>(norm.bias), out.data(),
                            x.size(0), x.size(1), x.stride(0), norm.eps});
}

void index_select(Context& context, const Tensor& x, const Tensor& index, const Tensor& out) {
  if (is_packed(x)) {
    look_up(context, x, index, out);
    return;
  }
  const int width = vector_width(8, {x, out});
  const std::string type =
      fmt::format("IndexSelect<{}, {}, {}, {}>", x.dtype(), index.dtype(), out.dtype(), width);
  context.launch({"index_select", type}, over_items(out.numel() / width),
                 IndexParams{along_middle(x, out), index.data(), index.numel()});
}

}  // namespace wick::cuda::launch
