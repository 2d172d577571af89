#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {

bool sample(Context& context, const SampleArgs& args) {
  const bool lists = args.top_tokens.defined();
  const SampleParams params{.logits = data_as<float>(args.logits),
                            .rows = args.rows.data(),
                            .counts = data_as<int>(args.counts),
                            .tokens = data_as<int>(args.tokens),
                            .logprobs = data_as<float>(args.logprobs),
                            .masks = data_as<unsigned>(args.masks),
                            .biases = data_as<float>(args.biases),
                            .top_tokens = data_as<int>(args.top_tokens),
                            .top_logprobs = data_as<float>(args.top_logprobs),
                            .vocabulary = to_int(args.logits.size(1), "the vocabulary"),
                            .slots = to_int(args.tokens.numel(), "the number of slots"),
                            .most_listed = lists ? static_cast<int>(args.top_tokens.size(1)) : 0};
  // While multiprocessors would be idle, several share a row.
  const std::int64_t rows = args.logits.size(0);
  int cluster = context.target().has_clusters() ? 8 : 1;
  while (cluster > 1 && rows * cluster > context.target().multiprocessors) cluster /= 2;
  // Clusters of blocks that fill a multiprocessor would not all find room at once.
  const int threads = SampleParams::kThreads / (cluster > 1 && rows * cluster > 64 ? 2 : 1);
  context.launch({"sample", "Sample", SampleParams::kThreads},
                 {.grid = {rows * cluster, 1, 1}, .threads = threads, .cluster = cluster}, params);
  return true;
}

}  // namespace wick::cuda::launch
