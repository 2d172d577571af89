#include <utility>
#include <vector>

#include "backends/cuda/launch/linear_common.h"
#include "backends/cuda/launch/packed.h"

namespace wick::cuda::launch {
namespace {

/// A thread holds its weights in registers: about this many vectors, and never more than the most.
constexpr std::int64_t kVectorsPerThread = 16;
constexpr std::int64_t kMaxVectorsPerThread = 32;

/// Up to here, reading packed weights once for each 32 tokens beats unpacking them for cuBLASLt.
constexpr std::int64_t kMaxPackedTokens = 128;
/// They are unpacked about this much at a time.
constexpr std::int64_t kUnpackedBytes = std::int64_t{96} << 20;

/// Whether x has whole, aligned runs of as many elements as a vector of `dtype` has.
bool has_vectors(const Tensor& x, DType dtype) {
  const auto width = static_cast<int>(kVectorBytes / size_of(dtype));
  return vector_width(width, {x}) == width;
}

// Each `try_` returns false if the layer does not suit its kernel.

bool try_packed(Context& context, const ProductArgs& args) {
  const std::int64_t tokens = args.x.size(0);
  const bool has_tensor_cores = suits_tensor_cores(context.target(), args.x.dtype());
  if (tokens > (has_tensor_cores ? kMaxPackedTokens : kMaxGemvTokens)) return false;
  const int task_slots = tokens <= 8 ? 8 : (tokens <= 16 ? 16 : 32);
  multiply_packed(context, args.in_tasks_of(tokens == 1 || !has_tensor_cores ? 1 : task_slots));
  return true;
}

/// Whether the weights are all floats of one dtype, and they and x can be read in whole vectors.
bool suits_gemv(const ProductArgs& args) {
  const DType dtype = args.weights.front().dtype();
  const auto suits = [&](const Tensor& weight) {
    return weight.dtype() == dtype && has_vectors(weight, dtype);
  };
  return !is_quantized(dtype) && std::ranges::all_of(args.weights, suits) &&
         has_vectors(args.x, dtype);
}

bool fuses_norm(const ProductArgs& args) {
  return is_plain_rms(*args.norm) && has_vectors(args.norm->weight, args.weights.front().dtype());
}

GemvParams gemv_params(const ProductArgs& args) {
  GemvParams params{.x = args.x.data(),
                    .x_stride = args.x.stride(0),
                    .norm_weight = args.norm ? args.norm->weight.data() : nullptr,
                    .eps = args.norm ? args.norm->eps : 0,
                    .reads_early = args.reads_early(),
                    .tasks = args.tasks,
                    .matrix_stride = args.weights.front().size(-2) * args.x.size(1),
                    .epilogue = epilogue_params(args)};
  std::ranges::fill(params.first_column, to_int(args.out.size(1), "a linear layer's width"));
  std::int64_t rows = 0;
  for (std::size_t part = 0; part < args.weights.size(); ++part) {
    params.weights[part] = args.weights[part].data();
    params.first_column[part] = static_cast<int>(rows);
    rows += args.weights[part].size(-2);
  }
  return params;
}

bool try_gemv(Context& context, const ProductArgs& args) {
  constexpr int kMaxTasks = 65535;
  const std::int64_t tokens = args.is_stacked() ? 1 : args.x.size(0);
  const int tasks = args.is_stacked() ? args.tasks.count : 1;
  if (tokens > kMaxGemvTokens || tasks > kMaxTasks || !suits_gemv(args)) return false;
  const std::int64_t depth = args.x.size(1);
  const DType weight_dtype = args.weights.front().dtype();
  const std::int64_t vectors = depth * size_of(weight_dtype) / kVectorBytes;
  const std::int64_t steps = ceil_div(vectors, kThreads);
  const std::int64_t per_column = steps * (args.gated ? 2 : 1);
  if (per_column > kMaxVectorsPerThread) return false;
  if (args.norm && !fuses_norm(args)) return try_gemv(context, after_norm(context, args));

  const auto threads = static_cast<int>(round_up(ceil_div(vectors, steps), kWarpSize));
  // A stack's blocks start late, and small ones drift apart sooner, which keeps the memory busy.
  const bool is_lone = tokens == 1 && !args.is_stacked();
  const std::int64_t columns =
      ceil_div(is_lone ? kVectorsPerThread : kVectorsPerThread / 2, per_column);
  const std::int64_t blocks = ceil_div(args.out.size(1), columns);
  // Four registers hold a vector, and the rest of the kernel needs about 32 for each token.
  const std::int64_t registers = 4 * columns * per_column + (tokens == 1 ? 32 : 64);
  const auto resident =
      static_cast<int>(std::clamp<std::int64_t>(65536 / (registers * threads), 1, 1024 / threads));
  // A small matrix is fetched mostly beside the kernel in front, which a slower pace leaves alone.
  const bool is_small = blocks <= 3 * resident * typical_multiprocessors(context);
  const int pace = is_small || args.is_stacked() ? 2 : (resident * threads >= 2 * kThreads ? 4 : 8);
  const std::string type =
      fmt::format("Gemv<{}, {}, {}, {}, {}, {}, {}, {}, {}>", epilogue_type(args), weight_dtype,
                  depth, tokens == 1 ? 1 : kMaxGemvTokens, columns, threads, args.norm != nullptr,
                  args.is_stacked(), pace);
  context.launch({"gemv", type, threads, resident},
                 {.grid = {blocks, tasks, 1}, .threads = threads}, gemv_params(args));
  return true;
}

bool try_mma_gemv(Context& context, const ProductArgs& args) {
  constexpr int kWarps = 8;
  constexpr int kMostSlots = 16;
  const std::int64_t tokens = args.x.size(0);
  const DType dtype = args.x.dtype();
  const std::int64_t blocks = ceil_div(args.out.size(1), args.gated ? 8 : 16);
  // Few rows, such as a router's, may be read again for each eight tokens.
  const bool is_small = tokens > kMostSlots && tokens <= kMediumSlots &&
                        blocks * ceil_div(std::max<std::int64_t>(tokens, kNarrowSlots), 8) <=
                            typical_multiprocessors(context);
  if (tokens == 1 || (tokens > kMostSlots && !is_small) ||
      !suits_tensor_cores(context.target(), dtype) || args.weights.front().dtype() != dtype ||
      !suits_gemv(args)) {
    return false;
  }
  // Before its scale, a normalized f16 might overflow.
  if (args.norm && (!fuses_norm(args) || dtype == DType::f16))
    return try_mma_gemv(context, after_norm(context, args));

  const int slots = tokens <= 8 || is_small ? 8 : kMostSlots;
  const std::int64_t depth = args.x.size(1);
  // Rounds are equally long, and as long as the registers allow.
  const std::int64_t step_pairs = ceil_div(depth, 64 * kWarps);
  const std::int64_t most_pairs = slots == 8 ? 4 : (step_pairs == 3 ? 3 : 2);
  const std::int64_t steps = 2 * ceil_div(step_pairs, ceil_div(step_pairs, most_pairs));
  const int resident = steps * (8 + slots / 2) <= 48 ? 3 : 2;
  context.launch({"gemv_mma",
                  fmt::format("MmaGemv<{}, {}, {}, {}, {}, {}>", epilogue_type(args), depth, slots,
                              kWarps, steps, args.norm != nullptr),
                  kWarps * kWarpSize, resident},
                 {.grid = {blocks, ceil_div(tokens, slots), 1}, .threads = kWarps * kWarpSize},
                 gemv_params(args));
  return true;
}

/// Parts that follow each other in one allocation count as one matrix.
std::vector<Tensor> join_adjacent(std::span<const Tensor> parts) {
  std::vector<Tensor> joined;
  for (const Tensor& part : parts) {
    if (!joined.empty() && !is_packed(part) &&
        TensorImpl::of(joined.back()).storage == TensorImpl::of(part).storage &&
        data_as<std::byte>(joined.back()) + byte_size(joined.back()) == part.data()) {
      const std::int64_t depth = part.size(1);
      joined.back() =
          as_strided(joined.back(), {joined.back().size(0) + part.size(0), depth}, {depth, 1});
    } else {
      joined.push_back(part);
    }
  }
  return joined;
}

void multiply_parts(Context& context, const LinearArgs& args, const Tensor& products,
                    const Tensor& addend, const Tensor& bias) {
  std::int64_t column = 0;
  const auto multiply = [&](const Tensor& weight) {
    const auto columns_of = [&](const Tensor& x) {
      return x.defined() ? x.narrow(-1, column, weight.size(0)).unsqueeze(0) : x;
    };
    matmul(context, args.x.unsqueeze(0), weight.transpose(0, 1).unsqueeze(0), columns_of(products),
           columns_of(addend), columns_of(bias));
    column += weight.size(0);
  };
  for (const Tensor& weight : join_adjacent(args.weights)) {
    if (!is_packed(weight)) {
      multiply(weight);
      continue;
    }
    const std::int64_t rows = weight.size(0);
    const std::int64_t slices = ceil_div(byte_size(weight.shape(), args.x.dtype()), kUnpackedBytes);
    const std::int64_t slice = round_up(ceil_div(rows, slices), kBandRows);
    for (std::int64_t first = 0; first < rows; first += slice) {
      const Tensor unpacked = Tensor::empty({std::min(slice, rows - first), weight.size(1)},
                                            args.x.dtype(), args.x.device());
      unpack(context, weight, first, unpacked);
      multiply(unpacked);
    }
  }
}

void gemm(Context& context, ProductArgs args) {
  if (try_activated_gemm(context, args)) return;
  // cuBLASLt adds a bias of the result's dtype before it rounds.
  const bool is_late = args.bias.defined() && args.bias.dtype() != args.out.dtype();
  const Tensor bias = is_late ? Tensor() : std::exchange(args.bias, {});
  if (!is_late) args.up_bias = {};
  if (!args.gated && !args.activation && !is_late) {
    multiply_parts(context, args, args.out, args.residual, bias);
    return;
  }
  const std::int64_t tokens = args.out.size(0);
  const std::int64_t columns = args.out.size(1);
  const DType dtype = args.out.dtype();
  const Tensor products =
      args.gated ? Tensor::empty({tokens, 2 * columns}, dtype, args.out.device()) : args.out;
  multiply_parts(context, args, products, {}, bias);
  const int width = vector_width(8, {args.out, args.bias, args.residual});
  const std::int64_t blocks = std::min<std::int64_t>(ceil_div(columns / width, kThreads), 1024);
  context.launch(
      {"linear_epilogue", fmt::format("FinishLinear<{}, {}>", epilogue_type(args), width)},
      {.grid = {tokens, blocks, 1}}, FinishLinearParams{products.data(), epilogue_params(args)});
}

}  // namespace

ProductArgs after_norm(Context& context, ProductArgs args) {
  if (args.norm == nullptr) return args;
  const Tensor normalized = Tensor::empty(args.x.shape(), args.x.dtype(), args.x.device());
  norm(context, {args.x, *args.norm, {}, normalized});
  args.x = normalized;
  args.norm = nullptr;
  return args;
}

void multiply_lone_slots(Context& context, const ProductArgs& args) {
  if (args.is_all_blocks() || !try_gemv(context, args)) multiply_packed(context, args);
}

bool linear(Context& context, const LinearArgs& args) {
  const ProductArgs layer(args);
  const bool is_done = layer.is_all_blocks()
                           ? try_hopper_linear(context, layer) || try_packed(context, layer) ||
                                 try_fp8_linear(context, layer)
                           : try_mma_gemv(context, layer) || try_gemv(context, layer) ||
                                 try_hopper_linear(context, layer);
  if (!is_done) gemm(context, after_norm(context, layer));
  return true;
}

}  // namespace wick::cuda::launch
