#include "ops/cases.h"

namespace wick::test {
namespace {

std::string launch(const std::vector<Suite>& suites, Device device) {
  std::string report;
  for (const Suite& suite : suites) {
    const Outcome outcome = run_suite(suite, device, Trials::Mode::launch_only);
    if (!outcome.failures.empty()) report += suite.name + ": " + outcome.failures;
  }
  return report;
}

}  // namespace

Outcome run_suite(const Suite& suite, Device device, Trials::Mode mode) {
  std::uint64_t seed = 0;
  for (const char c : suite.name) seed = seed * 131 + static_cast<unsigned char>(c);
  Trials trials(device, mode, seed);
  suite.run(trials);
  return {trials.cases(), trials.report()};
}

std::string launch_op_table(Device device) { return launch(op_table_suites(), device); }

std::string launch_fused_cases(Device device) {
  return launch(linear_suites(), device) + launch(lora_suites(), device) +
         launch(route_suites(), device) + launch(experts_suites(), device) +
         launch(recurrent_suites(), device) + launch(indexer_suites(), device) +
         launch(rotary_suites(), device) + launch(decode_attention_suites(), device) +
         launch(cache_code_suites(), device) + launch(sampling_suites(), device);
}

std::string launch_quantized_cases(Device device) { return launch(quantized_suites(), device); }

std::string launch_attention_variants(Device device) {
  return launch(attention_suites(), device) + launch(large_attention_suites(), device);
}

std::string launch_attention_backward_variants(Device device) {
  return launch(attention_backward_suites(), device);
}

}  // namespace wick::test
