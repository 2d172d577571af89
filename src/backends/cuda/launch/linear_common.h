#pragma once

#include <optional>
#include <string>

#include "backends/cuda/kernels/packed/params.h"
#include "backends/cuda/launch/common.h"

// What the launchers of linear layers and of experts share.
namespace wick::cuda::launch {

/// Up to here, a kernel for single tokens takes them one after the other.
inline constexpr int kMaxGemvTokens = 4;

/// A product's x after any norm, as its kernel takes it.
struct ReadyInputs {
  /// FP8 comes in pairs.
  Tensor x, scales;
};

/// A linear layer whose weights may be stacks, with a bias for each matrix. Then the result may
/// have more rows than x.
struct ProductArgs : LinearArgs {
  explicit ProductArgs(const LinearArgs& layer) : LinearArgs(layer) {
    if (gated && bias.defined() && bias.dim() == 1)
      up_bias = bias.narrow(0, out.size(1), out.size(1));
  }

  bool is_stacked() const { return weights.front().dim() == 3; }
  bool is_all_blocks() const {
    return std::ranges::all_of(weights,
                               [](const Tensor& part) { return is_quantized(part.dtype()); });
  }
  bool takes_fp8_inputs() const {
    return std::ranges::count(weights, DType::fp8_w8a8, &Tensor::dtype) == std::ssize(weights);
  }
  bool reads_early() const { return knows_tasks && std::ranges::all_of(weights, is_frozen); }

  /// The same, with x's rows in tasks of up to so many slots.
  ProductArgs in_tasks_of(int task_slots) const {
    ProductArgs result = *this;
    const int slots = to_int(x.size(0), "the number of tokens");
    result.tasks = {.count = static_cast<int>(ceil_div(slots, task_slots)),
                    .task_slots = task_slots,
                    .slots = slots,
                    .fan_out = 1};
    return result;
  }

  Tensor up_bias;
  /// If these are given, only x's width and dtype count.
  std::optional<ReadyInputs> ready;
  std::optional<fast::ClampedSwiglu> clamped;
  TaskList tasks{};
  /// False if the kernel in front may still be writing them.
  bool knows_tasks = true;
};

inline std::string_view activation_name(std::optional<UnaryOp> activation, DType result) {
  if (!activation) return "Identity";
  if (result != DType::f32 && activation == UnaryOp::gelu) return "ShortGelu";
  if (result != DType::f32 && activation == UnaryOp::silu) return "ShortSilu";
  return function_name(*activation);
}

inline std::string epilogue_type(const ProductArgs& args) {
  return fmt::format(
      "Epilogue<{}, {}, {}, {}>", args.x.dtype(), args.out.dtype(),
      args.clamped ? "ClampedSwiglu" : activation_name(args.activation, args.out.dtype()),
      args.gated);
}

inline EpilogueParams epilogue_params(const ProductArgs& args) {
  const auto [limit, alpha] = args.clamped.value_or(fast::ClampedSwiglu{});
  return {data_as<void>(args.bias),
          data_as<void>(args.up_bias),
          data_as<void>(args.residual),
          args.out.data(),
          args.out.size(0),
          args.out.size(1),
          limit,
          alpha};
}

/// Other norms than this kind get a kernel of their own.
inline bool is_plain_rms(const Norm& norm) { return !norm.centered && !norm.bias.defined(); }

/// The same layer with its norm done already.
ProductArgs after_norm(Context& context, ProductArgs args);

// For the kernels that read x through kernels/packed/inputs.cuh.
std::string input_type(const ProductArgs& args);
InputParams input_params(const ProductArgs& args);

ReadyInputs round_to_fp8(Context& context, const ProductArgs& args);
/// For a layer of many tokens. False unless it takes FP8 inputs, and `mma.sync` is the way to do
/// that.
bool try_fp8_linear(Context& context, const ProductArgs& args);

/// For tasks of one slot.
void multiply_lone_slots(Context& context, const ProductArgs& args);

/// The most slots that `multiply_packed` takes in a task. It also takes 1, 8 and 16 up to that.
int max_task_slots(const Target& target, DType dtype);
/// For packed weights, or a stack of floats.
void multiply_packed(Context& context, const ProductArgs& args);

/// The sizes of task that Hopper has kernels for. The last is for products with so many tasks that
/// they need not share out the depth.
inline constexpr int kNarrowSlots = 32, kMediumSlots = 128, kBroadSlots = 256, kWideSlots = 192;
/// Whether the layer suits the kernel for tasks of this size, and that compiles.
bool runs_on_hopper(Context& context, const ProductArgs& args, int task_slots);
/// For that kernel.
ReadyInputs ready_for_hopper(Context& context, const ProductArgs& args, int task_slots);
void multiply_on_hopper(Context& context, const ProductArgs& args);
/// For a layer that is no stack. False if it suits none of those kernels.
bool try_hopper_linear(Context& context, const ProductArgs& args);

/// For a layer without a norm. False if it does not suit that kernel.
bool try_activated_gemm(Context& context, const LinearArgs& args);

}  // namespace wick::cuda::launch
