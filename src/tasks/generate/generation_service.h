#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/service.h"
#include "tasks/generate/generator_loader.h"
#include "text/reasoning.h"

namespace wick {

/// A language model on a thread of its own, which batches whatever other threads ask of it.
class GenerationService {
 public:
  struct Options {
    /// How many replies are made at once. 0 means 256, or as many as suit the memory.
    std::int64_t slots = 0;
    /// How many may run and wait together.
    std::int64_t max_jobs = 512;
    /// The most tokens in a step. 0 means what suits the device and its memory.
    std::int64_t step_tokens = 0;
  };

  /// Its text is what can now be shown: whole characters, without an end token or a stop string.
  using Delta = EngineService::Delta;
  using Cancel = EngineService::Cancel;
  using Stats = EngineService::Stats;

  struct Job {
    Request request;
    /// The reply ends before the first of these.
    std::vector<std::string> stop;
    bool skip_special_tokens = true;
    /// As in ReplyText::Options.
    std::vector<TokenId> marker_tokens;
    Reasoning reasoning = Reasoning::none;
    /// As in EngineService::Job.
    std::function<bool(const Delta&)> on_delta;
  };

  /// Loads the weights.
  GenerationService(GeneratorLoader& loader, const Options& options);
  /// Fails the jobs that are left.
  ~GenerationService();

  const TextFiles& text() const;
  const GenerationConfig& defaults() const;
  /// The most tokens in a prompt and its reply together.
  std::int64_t context() const;
  /// The model's, which may be larger than the tokenizer's.
  std::int64_t vocabulary() const;
  DType dtype() const;
  // As in Options, but never 0.
  std::int64_t slots() const;
  std::int64_t step_tokens() const;

  /// Takes all of the jobs or none. Gives nothing if there is no room, and throws if one is faulty.
  std::optional<Cancel> submit(std::vector<Job> jobs);
  Stats stats() const;

  /// As in EngineService.
  void on_latency(std::function<void(double seconds, bool is_first)> observe);

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace wick
