#include "ops/register.h"

namespace wick::test {
namespace {

// One test for each row of attention_variants.cpp, at the lengths that attention_batches.cpp draws.
[[maybe_unused]] const bool kSweepsRegistered =
    register_suites("AttentionSweep", attention_suites()) &&
    register_suites("AttentionBackwardSweep", attention_backward_suites()) &&
    register_suites("LargeAttention", large_attention_suites());

}  // namespace
}  // namespace wick::test
