#pragma once

#include <memory>
#include <string>

#include "backends/cuda/context.h"
#include "backends/cuda/kernels/attention/params.h"

namespace wick::cuda::launch {

/// Of 16-bit elements in a PanelTile.
inline constexpr int kPanelColumns = 64;
/// The rows of one warp's tile on mma.sync.
inline constexpr int kWarpRows = 16;

/// An attention call in the terms that all its kernels share.
struct AttentionProblem {
  explicit AttentionProblem(const AttentionArgs& arguments);

  /// Whether so few queries share each KV head that one warp's tile holds them.
  bool is_decode() const;
  /// Scores that are capped or masked take more registers.
  bool has_plain_scores() const;
  /// The most keys that the queries of one sequence can see.
  std::int64_t visible_keys() const;
  /// How many tiles of `rows` rows there can be, over all sequences and heads.
  std::int64_t tiles(int rows) const;
  /// For few queries against many keys: how many ways to split the keys, so that no multiprocessor
  /// idles. Only sizes that the host knows count, never the lengths, so a launch can be captured.
  std::int64_t prefill_splits(int rows, int keys, const Target& target) const;

  AttentionArgs args;
  AttentionParams params;
  DType dtype;
  int dim;
  int value_dim;
  bool paged;
  /// The instance of Scoring, in kernels/attention/scores.cuh.
  std::string scoring;
};

/// The parts that a kernel writes when it splits the keys, and their merge.
class SplitKeys {
 public:
  /// Points `problem` at room for about that many parts; a single one needs none.
  SplitKeys(Context& context, AttentionProblem& problem, std::int64_t splits);
  void merge() const;

 private:
  Context& context_;
  const AttentionParams& params_;
  Kernel kernel_;
  std::shared_ptr<void> parts_;
};

SequencesRef sequences_of(const Tensor& x);

/// Tensor cores read whole vectors of narrow floats, and their kernels have a fast tanh.
bool suits_tensor_cores(const AttentionArgs& args);

/// x itself, unless it has another dtype, or rows that do not start on 16 bytes.
Tensor aligned_as(Context& context, const Tensor& x, DType dtype);

void attend_with_mma(Context& context, AttentionProblem problem);
/// False if the problem does not suit Hopper's kernel, or if that does not compile.
bool try_hopper_attention(Context& context, AttentionProblem problem);

}  // namespace wick::cuda::launch
