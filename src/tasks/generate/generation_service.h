#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/request.h"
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

  /// One more token of a reply, or the reply's failure.
  struct Delta {
    Event event;
    /// What can now be shown: whole characters, without an end token or a stop string.
    std::string text;
  };

  struct Job {
    Request request;
    /// The reply ends before the first of these.
    std::vector<std::string> stop;
    bool skip_special_tokens = true;
    /// As in ReplyText::Options.
    std::vector<TokenId> marker_tokens;
    Reasoning reasoning = Reasoning::none;
    /// Called on the service's thread, so it has to be quick. It is called until an event has
    /// `finish` or `error`, or the job is cancelled. Returning false finishes this job early, and
    /// throwing cancels it. Neither touches another job.
    std::function<bool(const Delta&)> on_delta;
  };

  /// Calling it, from any thread and at any time, drops those jobs within a step or two.
  using Cancel = std::function<void()>;

  struct Stats {
    std::int64_t running = 0;
    std::int64_t waiting = 0;
    /// A page that only keeps a prefix for later counts as free.
    std::int64_t pages = 0;
    std::int64_t free_pages = 0;

    // Totals.
    std::int64_t steps = 0;
    std::int64_t preemptions = 0;
    std::int64_t prompt_tokens = 0;
    std::int64_t cached_tokens = 0;
    std::int64_t generated_tokens = 0;
    std::int64_t finished_jobs = 0;
    std::int64_t cancelled_jobs = 0;
    std::int64_t failed_jobs = 0;
    /// False if the device failed in the last step.
    bool healthy = true;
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

  /// Tells `observe` the seconds that each token took: since its job was submitted if it is the
  /// first, else since the one before. Call this before the first job.
  void on_latency(std::function<void(double seconds, bool is_first)> observe);

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace wick
