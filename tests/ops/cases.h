#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ops/trials.h"

// Seeded cases for every op, which any device can run.
namespace wick::test {

/// Cases that belong together. The name is also their seed.
struct Suite {
  std::string name;
  std::function<void(Trials&)> run;
};

/// One for each row of the op table.
std::vector<Suite> op_table_suites();
std::vector<Suite> linear_suites();
std::vector<Suite> lora_suites();
std::vector<Suite> route_suites();
std::vector<Suite> experts_suites();
/// Causal convolutions and linear attention.
std::vector<Suite> recurrent_suites();
std::vector<Suite> indexer_suites();
std::vector<Suite> rotary_suites();
std::vector<Suite> decode_attention_suites();
/// Storing 8-bit keys and values, and attending to them.
std::vector<Suite> cache_code_suites();
std::vector<Suite> sampling_suites();
/// Linear layers and lookups with weights in each block format.
std::vector<Suite> quantized_suites();
/// One for each variant.
std::vector<Suite> attention_suites();
std::vector<Suite> attention_backward_suites();
/// With enough heads for each block of a persistent kernel to take several tiles.
std::vector<Suite> large_attention_suites();

/// What came of running a suite.
struct Outcome {
  int cases = 0;
  /// A description of the cases that failed, or nothing.
  std::string failures;
};

Outcome run_suite(const Suite& suite, Device device, Trials::Mode mode);

// These launch every case and read no result, which suits a dry-run device and Backend::prepare.
// They describe the cases that threw, and return nothing if none did.

[[nodiscard]] std::string launch_op_table(Device device);
/// Linear, adapters, routing, experts, recurrences, rotation and sampling.
[[nodiscard]] std::string launch_fused_cases(Device device);
[[nodiscard]] std::string launch_quantized_cases(Device device);
[[nodiscard]] std::string launch_attention_variants(Device device);
[[nodiscard]] std::string launch_attention_backward_variants(Device device);

}  // namespace wick::test
