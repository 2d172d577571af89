#include "ops/register.h"

namespace wick::test {
namespace {

// One test for each row of attention_variants.cpp, at the lengths that attention_cases.cpp draws.
[[maybe_unused]] const bool kRegistered = register_suites("AttentionSweep", attention_suites());

}  // namespace
}  // namespace wick::test
