// Times a step that verifies drafts beside a plain one, with random weights.
//
//   verify_step CONFIG [QUANTIZATION [DEVICE]]
//
// A bias makes the reply one token over and over, so that lookup drafts all that it may and is
// always right. That gives the cost of a step, and says nothing of real acceptance. It
// flatters a mixture, in which equal tokens choose the same experts.

#include <fmt/format.h>

#include <random>

#include "core/stopwatch.h"
#include "engine/engine.h"
#include "tasks/checkpoint.h"
#include "tasks/quantization.h"

namespace {

using namespace wick;

constexpr std::int64_t kPromptTokens = 512;
constexpr int kUntimedSteps = 12, kTimedSteps = 30;

double milliseconds_per_step(Engine& engine) {
  Request request{.prompt = std::vector<TokenId>(kPromptTokens),
                  .sampling = {.temperature = 1},
                  .logit_bias = {{0, Request::kMaxBias}}};
  std::ranges::generate(request.prompt, [&, random = std::mt19937()]() mutable {
    return static_cast<TokenId>(random() % engine.footprint().vocabulary);
  });
  engine.submit(request);
  for (int step = 0; step < kUntimedSteps; ++step) engine.step();
  const Stopwatch stopwatch;
  for (int step = 0; step < kTimedSteps; ++step) engine.step();
  return 1000 * stopwatch.seconds() / kTimedSteps;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw Error("usage: verify_step CONFIG [QUANTIZATION [DEVICE]]");
  const Device device = Device::open(argc > 3 ? argv[3] : "auto");
  const auto source = ModelSource::open(argv[1], {});
  const ModelConfig config = ModelConfig::read(*source);
  const Weights weights = quantized(open_weights_or_random(*source, config, {.device = device}),
                                    config, argc > 2 ? argv[2] : "");
  EngineOptions options = EngineOptions::from({.context = 2048, .draft = "none"}, device);
  options.draft_costs = {};
  const Engine::Resident resident = Engine(config.build, weights, options).resident();

  fmt::print("positions      ms  ratio\n");
  double plain = 0;
  for (const std::int64_t positions : {1, 2, 4, 8, 16}) {
    options.drafts = positions - 1;
    Engine engine(resident, options);
    const double time = milliseconds_per_step(engine);
    if (positions == 1) plain = time;
    fmt::print("{:9} {:7.2f} {:6.2f}\n", positions, time, time / plain);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
