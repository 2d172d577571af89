#include <vector>

#include "backends/cuda/launch/attention_problem.h"
#include "backends/cuda/launch/common.h"
#include "backends/cuda/launch/wgmma.h"

namespace wick::cuda::launch {
namespace {

/// As QueryRowThreads has it.
constexpr int kThreadsPerRow = 8;

/// The template arguments of AttentionBackward that decide its speed.
struct BackwardTiling {
  bool wgmma;
  int keys;
  int shares;
  int queries;
  int stages;

  int threads() const { return 2 * keys * shares; }
  /// How many columns of a gradient one team holds.
  int share_of(int columns) const {
    return static_cast<int>(shares == 1
                                ? round_up(columns, 16)
                                : ceil_div(columns, shares * kPanelColumns) * kPanelColumns);
  }

  int shared_bytes(const AttentionProblem& problem) const {
    const auto row = [](int columns) {
      return 2 * static_cast<int>(round_up(columns, kPanelColumns));
    };
    return keys * (row(problem.dim) + row(problem.value_dim) + row(queries)) +
           BackwardParams::kControlBytes +
           stages * queries *
               (row(shares * share_of(problem.dim)) + row(shares * share_of(problem.value_dim)));
  }
};

/// Fastest first.
std::vector<BackwardTiling> backward_tilings(const AttentionProblem& problem,
                                             const Target& target) {
  const int shares = problem.dim + problem.value_dim > 256 ? 2 : 1;
  const bool plain = problem.has_plain_scores();
  const int queries = problem.dim + problem.value_dim <= 128 && plain ? 128 : 64;
  std::vector<BackwardTiling> all;
  if (target.has_wgmma()) all.push_back({true, 128 / shares, shares, queries, 2});
  if (target.has_async_copy()) all.push_back({false, 128 / shares, shares, 64, 2});
  for (const int keys : {128, 64}) all.push_back({false, keys / shares, shares, 32, 1});
  all.push_back({false, 32, shares, 16, 1});
  return all;
}

/// As KeyTileWork numbers them.
std::int64_t key_tiles(const AttentionParams& p, int keys) {
  const std::int64_t tiles =
      p.key_offsets != nullptr ? p.key_rows / keys + p.batch : ceil_div(p.key_rows, keys) * p.batch;
  return tiles * (p.heads / p.group);
}

class Backward {
 public:
  Backward(Context& context, const AttentionBackwardArgs& args)
      : context_(context),
        args_(args),
        problem_(args.forward),
        delta_(Tensor::empty(args.forward.log_sum_exp.shape(), DType::f32, args.grad_q.device())),
        params_{.forward = problem_.params,
                .grad_out = sequences_of(args.grad_out),
                .grad_q = sequences_of(args.grad_q),
                .grad_k = sequences_of(args.grad_k),
                .grad_v = sequences_of(args.grad_v),
                .delta = data_as<float>(delta_),
                .dim = problem_.dim} {}

  /// False if the problem does not suit tensor cores.
  bool try_tensor_cores() {
    const AttentionArgs& forward = args_.forward;
    // Turing's would need f16, in which small gradients vanish.
    const bool has_dtype = problem_.dtype == DType::f16 || context_.target().has_bf16();
    if (!suits_tensor_cores(forward) || !has_dtype ||
        vector_width(8, {forward.q, forward.k, forward.v, forward.out, args_.grad_out, args_.grad_q,
                         args_.grad_k, args_.grad_v}) == 1) {
      return false;
    }
    for (const BackwardTiling& tiling : backward_tilings(problem_, context_.target())) {
      const int shared_bytes = tiling.shared_bytes(problem_);
      if (shared_bytes > context_.target().shared_bytes) continue;
      const Kernel kernel = kernel_for(tiling);
      if (!context_.compiles<BackwardParams>(kernel)) continue;
      const std::shared_ptr<void> sums = context_.allocate(byte_size(delta_) * problem_.dim);
      params_.grad_q_sums = static_cast<float*>(sums.get());
      over_query_rows("PrepareBackward", 8);
      context_.launch(kernel,
                      {.grid = {key_tiles(params_.forward, tiling.keys), 1, 1},
                       .threads = tiling.threads(),
                       .shared_bytes = shared_bytes},
                      params_);
      over_query_rows("FinishBackward", 8);
      return true;
    }
    return false;
  }

  void run_exactly() {
    const AttentionParams& p = params_.forward;
    over_query_rows("PrepareBackward", 1);
    for (const bool for_keys : {false, true}) {
      const std::int64_t warps =
          for_keys ? key_tiles(p, 1) : std::int64_t{p.batch} * p.heads * p.max_queries;
      const std::string type =
          fmt::format("ExactBackward<{}, {}, {}, {}, {}>", problem_.dtype, problem_.dim,
                      problem_.value_dim, problem_.scoring, for_keys);
      context_.launch({"attention/backward_exact", type},
                      {.grid = {ceil_div(warps, kThreads / kWarpSize), 1, 1}}, params_);
    }
  }

 private:
  Kernel kernel_for(const BackwardTiling& tiling) const {
    Kernel kernel{
        "attention/backward",
        fmt::format("AttentionBackward<{}, {}, {}, {}, {}, {}, {}, {}, {}>", problem_.dtype,
                    problem_.dim, problem_.value_dim, problem_.scoring, tiling.wgmma, tiling.keys,
                    tiling.shares, tiling.queries, tiling.stages),
        tiling.threads()};
    if (tiling.wgmma) {
      kernel.definitions = [this, tiling] {
        return wgmma_definitions(problem_.dtype,
                                 {tiling.queries, kPanelColumns, tiling.share_of(problem_.dim),
                                  tiling.share_of(problem_.value_dim)});
      };
    }
    return kernel;
  }

  void over_query_rows(std::string_view kernel, int width) {
    context_.launch(
        {"attention/backward_common", fmt::format("{}<{}, {}>", kernel, problem_.dtype, width)},
        {.grid = {ceil_div(delta_.numel(), kThreads / kThreadsPerRow), 1, 1}}, params_);
  }

  Context& context_;
  const AttentionBackwardArgs& args_;
  const AttentionProblem problem_;
  const Tensor delta_;
  BackwardParams params_;
};

void clear(Context& context, const Tensor& x) {
  if (x.is_contiguous()) {
    fill(context, {0, 0, x});
    return;
  }
  const Tensor zero = Tensor::empty({}, x.dtype(), x.device());
  fill(context, {0, 0, zero});
  copy(context, {zero.expand(x.shape()), x});
}

}  // namespace

bool attention_backward(Context& context, const AttentionBackwardArgs& args) {
  // The kernels write only the keys that count.
  if (args.forward.options.key_lengths.defined() || args.forward.options.key_offsets.defined()) {
    clear(context, args.grad_k);
    clear(context, args.grad_v);
  }
  AttentionBackwardArgs ready = args;
  if (suits_tensor_cores(args.forward)) {
    for (Tensor* input : {&ready.forward.q, &ready.forward.k, &ready.forward.v, &ready.forward.out,
                          &ready.grad_out}) {
      *input = aligned_as(context, *input, input->dtype());
    }
  }
  Backward backward(context, ready);
  if (!backward.try_tensor_cores()) backward.run_exactly();
  return true;
}

}  // namespace wick::cuda::launch
