#include "backends/cuda/kernels/recurrent/params.h"
#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {
namespace {

using LinearAttention = LinearAttentionParams;

constexpr std::int64_t kMaxGridSide = 65535;

SequencesParams sequences_params(Context& context, const fast::Sequences& sequences,
                                 std::int64_t tokens) {
  return {.offsets = data_as<int>(sequences.offsets),
          .slots = data_as<int>(sequences.slots),
          .token_slots = data_as<int>(sequences.token_slots),
          .states = data_as<void>(sequences.states),
          .count = to_int(sequences.offsets.size(0) - 1, "the number of sequences"),
          .tokens = to_int(tokens, "the number of tokens"),
          .max_tokens = static_cast<int>(sequences.max_tokens),
          .state_count = sequences.states.defined()
                             ? to_int(sequences.states.size(0), "the number of states")
                             : 0,
          .fault = context.index_fault()};
}

/// As Run numbers them, in kernels/recurrent/sequence.cuh.
std::int64_t run_count(const SequencesParams& sequences, int length) {
  return sequences.count + (sequences.max_tokens <= length ? 0 : sequences.tokens / length);
}

LinearAttention linear_attention_params(Context& context, const LinearAttentionArgs& args) {
  const fast::LinearAttentionOptions& options = args.options;
  const auto by_token = [](const Tensor& x) {
    return x.defined() ? LinearAttention::TokenValues{x.data(), x.stride(0)}
                       : LinearAttention::TokenValues{};
  };
  return {.sequences = sequences_params(context, args.sequences, args.v.size(0)),
          .q = heads_of(args.q),
          .k = heads_of(args.k),
          .v = heads_of(args.v),
          .dt = by_token(options.dt),
          .beta = by_token(options.beta),
          .dt_bias = data_as<float>(options.dt_bias),
          .a_log = data_as<float>(options.a_log),
          .skip = data_as<float>(options.skip),
          .key_heads = data_as<int>(options.key_heads),
          .out = args.out.data(),
          .heads = static_cast<int>(args.v.size(1)),
          .key_head_count = to_int(args.k.size(1), "the head count"),
          .value_dim = static_cast<int>(args.v.size(2)),
          .length_eps = LinearAttentionArgs::kLengthEps};
}

/// The template arguments that all its kernels start with.
std::string recurrence_of(const LinearAttentionArgs& args) {
  return fmt::format("{}, {}, {}", args.v.dtype(), args.k.size(2), args.options.beta.defined());
}

bool suits_chunks(const LinearAttentionArgs& args, const Target& target) {
  constexpr std::int64_t kWidestChunk = 128;
  const DType dtype = args.v.dtype();
  return suits_tensor_cores(target, dtype) && !args.sequences.token_slots.defined() &&
         args.k.size(2) % 16 == 0 && args.k.size(2) <= kWidestChunk && args.v.size(2) % 16 == 0 &&
         args.sequences.offsets.size(0) <= kMaxGridSide &&
         vector_width(8, {args.q, args.k, args.v, args.sequences.states}) == 8;
}

void attend_in_chunks(Context& context, const LinearAttentionArgs& args, LinearAttention params) {
  constexpr int kChunk = LinearAttention::kChunk;
  const Target& target = context.target();
  const std::int64_t chunks = run_count(params.sequences, kChunk) * params.heads;
  const std::shared_ptr<void> solved =
      context.allocate(chunks * std::int64_t{sizeof(LinearAttention::Chunk)});
  params.chunks = static_cast<LinearAttention::Chunk*>(solved.get());
  const auto key_dim = static_cast<int>(args.k.size(2));
  context.launch({"recurrent/chunked", fmt::format("SolveChunk<{}>", recurrence_of(args)),
                  LinearAttention::kChunkThreads, 4},
                 {.grid = {chunks, 1, 1},
                  .threads = LinearAttention::kChunkThreads,
                  .shared_bytes = LinearAttention::solving_bytes(key_dim)},
                 params);

  // With blocks to spare, one's loads hide behind another's products.
  const std::int64_t blocks =
      params.heads * ceil_div(params.value_dim, LinearAttention::kBlockRows);
  const int stage_bytes = LinearAttention::stage_bytes(key_dim);
  const bool is_crowded = blocks * params.sequences.count > target.multiprocessors;
  params.stages = is_crowded || 2 * stage_bytes > target.shared_bytes ? 1 : 2;
  context.launch({"recurrent/chunked", fmt::format("CarryState<{}>", recurrence_of(args)),
                  LinearAttention::kChunkThreads, 2},
                 {.grid = {blocks, params.sequences.count, 1},
                  .threads = LinearAttention::kChunkThreads,
                  .shared_bytes = params.stages * stage_bytes},
                 params);
}

}  // namespace

bool causal_conv(Context& context, const CausalConvArgs& args) {
  constexpr std::int64_t kMaxTaps = 8;
  constexpr std::int64_t kUsualRun = 16;
  const std::int64_t taps = args.weight.size(0);
  const int width =
      vector_width(4, {args.x, args.weight, args.bias, args.sequences.states, args.out});
  const std::int64_t blocks = ceil_div(args.x.size(1) / width, CausalConvParams::kThreads);
  if (taps > kMaxTaps || blocks > kMaxGridSide) return false;
  const CausalConvParams params{
      .sequences = sequences_params(context, args.sequences, args.x.size(0)),
      .x = args.x.data(),
      .x_stride = args.x.stride(0),
      .weight = args.weight.data(),
      .bias = data_as<void>(args.bias),
      .out = args.out.data(),
      .channels = static_cast<int>(args.x.size(1)),
      .dilation = static_cast<int>(args.dilation),
      .run = static_cast<int>(kUsualRun * args.dilation)};
  const DType dtype = args.x.dtype();
  context.launch(
      {"recurrent/convolution",
       fmt::format("CausalConv<{}, {}, {}, {}, {}>", dtype, width, taps,
                   activation_name(args.activation, dtype), args.sequences.max_tokens == 1 ? 1 : 8),
       CausalConvParams::kThreads},
      {.grid = {run_count(params.sequences, params.run), blocks, 1},
       .threads = CausalConvParams::kThreads},
      params);
  return true;
}

bool linear_attention(Context& context, const LinearAttentionArgs& args) {
  /// Beyond it, a row of the state does not fit its lanes' registers.
  constexpr std::int64_t kLongestRow = 256;
  /// Up to here, going token by token is as quick.
  constexpr std::int64_t kFewTokens = 8;
  if (args.k.size(2) > kLongestRow || std::max(args.v.size(1), args.v.size(2)) > kMaxGridSide)
    return false;
  const LinearAttention params = linear_attention_params(context, args);
  if (args.sequences.max_tokens > kFewTokens && suits_chunks(args, context.target())) {
    attend_in_chunks(context, args, params);
    return true;
  }
  const int width = vector_width(4, {args.q, args.k, args.sequences.states});
  context.launch(
      {"recurrent/stepwise", fmt::format("StepwiseAttention<{}, {}>", recurrence_of(args), width),
       kThreads, args.k.size(2) > 128 ? 1 : 3},
      {.grid = {params.sequences.count,
                ceil_div(params.value_dim, kThreads / LinearAttention::kRowLanes), params.heads}},
      params);
  return true;
}

}  // namespace wick::cuda::launch
