#include <bit>

#include "backends/cuda/kernels/attention/params.h"
#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {
namespace {

/// Loaded constants are complete, and so are the lists of the engine's one uploaded buffer. A model
/// that computes any of them within the step has them elsewhere.
bool is_complete_early(const DecodeAttentionArgs& args) {
  const RotaryArgs& rotary = args.rotary;
  const auto is_uploaded = [&](const Tensor& list) {
    return TensorImpl::of(list).storage == TensorImpl::of(args.key_lengths).storage;
  };
  return is_frozen(rotary.inverse_frequencies) &&
         (rotary.q_norm == nullptr ||
          (is_frozen(rotary.q_norm->weight) && is_frozen(rotary.k_norm->weight))) &&
         is_uploaded(rotary.positions) && is_uploaded(rotary.cache_rows) &&
         is_uploaded(args.block_table);
}

}  // namespace

bool decode_attention(Context& context, const DecodeAttentionArgs& args) {
  constexpr int kDecodeWarps = 4;
  constexpr int kLoneHeads = 4;
  const RotaryArgs& rotary = args.rotary;
  const DType dtype = rotary.q.dtype();
  const std::int64_t sequences = rotary.q.size(0);
  const std::int64_t dim = rotary.q.size(2);
  if (context.target().capability < 80 || dtype == DType::f32 || dim % 32 != 0 || dim > 256 ||
      args.page_size < DecodeParams::kTileKeys || sequences > 65535 ||
      !rows_are_aligned(rotary.key_cache, 8) || !rows_are_aligned(rotary.value_cache, 8)) {
    return false;
  }
  const bool across = rotary.norms_are_across_heads();
  if (across && !(rows_are_aligned(rotary.q, 8) && rows_are_aligned(rotary.k, 8))) return false;
  const int max_keys = to_int(args.block_table.size(1) * args.page_size, "the number of keys");
  DecodeParams params{.rotary = rotary_params(rotary),
                      .key_lengths = data_as<int>(args.key_lengths),
                      .block_table = data_as<int>(args.block_table),
                      .table_batch_stride = args.block_table.stride(0),
                      .table_page_stride = args.block_table.stride(1),
                      .max_keys = max_keys,
                      .pages = static_cast<int>(rotary.key_cache.size(0) / args.page_size),
                      .page_shift = std::countr_zero(static_cast<std::uint64_t>(args.page_size)),
                      .window = args.window > 0 && args.window < max_keys
                                    ? static_cast<int>(args.window)
                                    : max_keys,
                      .scale = args.scale,
                      .softcap = args.softcap,
                      .sinks = data_as<float>(args.sinks),
                      .reads_early = is_complete_early(args) ? 1 : 0};

  // A lone sequence is bound by latency, which grows with a block's heads.
  const int heads = largest_divisor(params.rotary.heads / params.rotary.kv_heads,
                                    sequences == 1 ? kLoneHeads : DecodeParams::kMaxHeads);
  // Each warp has a tile of keys and one of values under way, in its registers.
  const int resident = (dim <= 128 ? 16 : 8) / kDecodeWarps;
  const std::int64_t groups = params.rotary.heads / heads;
  const std::int64_t wanted =
      std::min(resident * context.target().multiprocessors, DecodeParams::kMaxSplitRows);
  const std::int64_t splits =
      std::clamp<std::int64_t>(wanted / (sequences * groups), 1,
                               ceil_div(params.window + 1, kDecodeWarps * DecodeParams::kTileKeys));
  const std::int64_t parts = splits > 1 ? sequences * params.rotary.heads * splits : 1;
  const std::shared_ptr<void> memory = context.allocate(parts * (dim + 1) * size_of(DType::f32));
  params.split_out = static_cast<float*>(memory.get());
  params.split_log_weights = params.split_out + parts * dim;

  const char* norms = across ? "across_heads" : (rotary.q_norm != nullptr ? "each_head" : "none");
  const std::string type = fmt::format("DecodeAttention<{}, {}, {}, {}, {}, {}, Norms::{}>", dtype,
                                       rotary.key_cache.dtype(), dim, params.rotary.kv_heads, heads,
                                       kDecodeWarps, norms);
  context.launch({"attention/decode", type, kDecodeWarps * kWarpSize, resident},
                 {.grid = {groups, splits, sequences}, .threads = kDecodeWarps * kWarpSize},
                 params);
  return true;
}

}  // namespace wick::cuda::launch
