#include "cuda/launch/common.h"

namespace wick::cuda::launch {

void sample(Context& context, const SampleArgs& args) {
  const SampleParams params{.logits = data_as<float>(args.logits),
                            .rows = args.rows.data(),
                            .counts = data_as<int>(args.counts),
                            .tokens = data_as<int>(args.tokens),
                            .logprobs = data_as<float>(args.logprobs),
                            .vocabulary = to_int(args.logits.size(1), "the vocabulary"),
                            .slots = to_int(args.tokens.numel(), "the number of slots")};
  context.launch({"sample", "Sample", SampleParams::kThreads},
                 {.grid = {args.logits.size(0), 1, 1}, .threads = SampleParams::kThreads}, params);
}

}  // namespace wick::cuda::launch
