#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {
namespace {

/// Enough threads to keep the memory busy, for each multiprocessor.
constexpr std::int64_t kBusyThreads = 1024;
/// A second pass costs about as much as this many loads by each thread.
constexpr std::int64_t kLoadsPerPart = 16;

/// One pass of a reduction.
struct ReducePass {
  std::string op, input;
  DType out;
  ReduceParams params;
  /// How many neighbouring elements a thread loads at once.
  int width = 1;

  bool is_along_rows() const { return params.axis.inner == 1 && params.axis.n >= kWarpSize; }

  std::int64_t useful_parts(const Target& target) const {
    const AxisParams& axis = params.axis;
    const std::int64_t threads_along = is_along_rows() ? kThreads : kThreads / kWarpSize;
    const std::int64_t loads = is_along_rows() ? axis.n / width : axis.n;
    const std::int64_t threads = axis.outer * ceil_div(axis.inner, width) * threads_along;
    return std::max<std::int64_t>(std::min(target.multiprocessors * kBusyThreads / threads,
                                           loads / (threads_along * kLoadsPerPart)),
                                  1);
  }

  Kernel kernel(bool along_rows) const {
    return {"reduce", fmt::format("Reduce{}<{}, {}, {}, {}>", along_rows ? "Rows" : "Columns", op,
                                  input, out, width)};
  }

  void run(Context& context) const {
    const AxisParams& axis = params.axis;
    const std::int64_t length = ceil_div(axis.n, params.parts);
    const std::int64_t places = axis.outer * params.parts;
    Launch shape = is_along_rows() ? over_rows(places, length / width, 4)
                                   : over_rows(ceil_div(places * axis.inner / width, kWarpSize),
                                               length * kWarpSize, 4);
    shape.threads = std::min(shape.threads, kThreads);
    context.launch(kernel(is_along_rows()), shape, params);
  }
};

}  // namespace

void reduce(Context& context, const ReduceArgs& args) {
  const auto& [op, x, out] = args;
  constexpr std::array kNames = {"Sum", "Mean", "SumOfSquares", "Product", "Max", "ArgMax"};
  ReducePass first{.op = fmt::format("{}<{}>", kNames.at(static_cast<std::size_t>(op)), x.dtype()),
                   .input = std::string(to_string(x.dtype())),
                   .out = out.dtype(),
                   .params = {along_middle(x, out), 1, x.size(1)}};
  if (op <= ReduceOp::sum_of_squares) {
    const Tensor rows = first.is_along_rows() ? x.squeeze(2) : x;
    first.width = vector_width(
        static_cast<int>(kVectorBytes / std::max<std::int64_t>(size_of(x.dtype()), 2)), {rows});
  }
  const std::int64_t parts = first.useful_parts(context.target());
  if (parts == 1) return first.run(context);

  const Tensor states =
      Tensor::empty({out.numel(), parts, ReduceParams::kStateBytes}, DType::u8, x.device());
  const ReducePass second{
      .op = fmt::format("OfStates<{}>", first.op),
      .input = first.op + "::State",
      .out = out.dtype(),
      .params = {{states.data(), out.data(), x.size(0), parts, x.size(2)}, 1, x.size(1)}};
  first.params.parts = parts;
  first.params.axis.out = states.data();
  first.run(context);
  second.run(context);
}

void cumsum(Context& context, const CumsumArgs& args) {
  const auto& [x, out] = args;
  const bool along_rows = x.size(2) == 1 && x.size(1) >= kWarpSize;
  const std::string type = fmt::format("Cumsum{}<{}>", along_rows ? "Rows" : "Columns", x.dtype());
  context.launch(
      {"reduce", type, kMaxThreads},
      along_rows ? over_rows(x.size(0), x.size(1), 1) : over_items(x.size(0) * x.size(2)),
      along_middle(x, out));
}

}  // namespace wick::cuda::launch
