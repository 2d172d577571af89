#include "ops/register.h"

namespace wick::test {
namespace {

[[maybe_unused]] const bool kRegistered =
    register_suites("FusedLinear", linear_suites()) &&
    register_suites("LoraLinear", lora_suites()) && register_suites("Route", route_suites()) &&
    register_suites("Experts", experts_suites()) &&
    register_suites("Recurrent", recurrent_suites()) &&
    register_suites("ChooseKeys", indexer_suites()) &&
    register_suites("RotateAndCache", rotary_suites()) &&
    register_suites("CacheCodes", cache_code_suites()) &&
    register_suites("DecodeAttention", decode_attention_suites()) &&
    register_suites("SampledTokens", sampling_suites());

[[maybe_unused]] const bool kQuantizedRegistered = register_suites("Quantized", quantized_suites());

}  // namespace
}  // namespace wick::test
