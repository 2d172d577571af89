#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "chat/reply_plan.h"
#include "engine/service.h"
#include "tasks/generate/generator_loader.h"
#include "tasks/generate/prompt_use.h"
#include "tasks/generate/reply_text.h"

namespace wick {

/// The request for one of several replies that share their settings. It has a seed of its own.
Request nth_request(Request shared, std::size_t index, std::vector<TokenId> prompt);

/// A loaded language model, which batches whatever is asked of it. A server has it take its steps
/// on a thread of its own, and a Generator on the caller's.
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
    /// Has the reply end, and keep to a form, as the plan says.
    void follow(const ReplyPlan& plan, bool ignore_eos);
    /// Makes `text` from the other members, unless that has been done.
    const std::shared_ptr<ReplyText>& make_text(const GenerationService& service);

    Request request;
    /// The reply ends before the first of these.
    std::vector<std::string> stop;
    bool skip_special_tokens = true;
    /// As in ReplyText::Options.
    std::vector<TokenId> marker_tokens;
    Reasoning reasoning;
    /// As in EngineService::Job.
    std::function<bool(const Delta&)> on_delta;
    std::shared_ptr<ReplyText> text;
  };

  /// Keeps the service to one caller while it lives. Throws if it is taken.
  class Call {
   public:
    explicit Call(GenerationService& service);
    ~Call();
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

    /// Enlarges the engine, if that many replies would otherwise have to wait.
    void make_room(std::size_t replies);
    /// Takes steps on this thread, and asks `is_done` between them. Throws what a step throws.
    void run_until(const std::function<bool()>& is_done);

   private:
    GenerationService& service_;
  };

  /// Loads the weights, for one reply at a time.
  explicit GenerationService(const OpenedModel& model);
  /// Loads them for those limits, and starts.
  GenerationService(GeneratorLoader& loader, const Options& options);
  ~GenerationService();

  static const std::shared_ptr<GenerationService>& of(const Generator& generator) {
    return generator.service_;
  }

  /// Gets a thread of its own, and an empty cache for those limits. Throws if it is taken.
  void start(const Options& options);
  /// Ends that thread, fails the jobs that are left, and forgets `on_latency`.
  void stop();

  const std::string& name() const;
  const AdapterNames& adapters() const;
  const TextFiles& text() const;
  const GenerationConfig& defaults() const;
  /// The most tokens in a reply, and in the prompt that it continues.
  std::int64_t context() const;
  PromptUse prompt_use() const;
  /// The model's, which may be larger than the tokenizer's.
  std::int64_t vocabulary() const;
  DType dtype() const;
  // As in Options, but never 0.
  std::int64_t slots() const;
  std::int64_t step_tokens() const;

  /// Takes all of the jobs or none. Gives nothing if there is no room, and throws if one is faulty.
  std::optional<Cancel> submit(std::vector<Job> jobs);
  /// Whether one more job would be taken now.
  bool has_room() const;
  Stats stats() const;

  /// As in EngineService.
  void on_latency(std::function<void(double seconds, bool is_first)> observe);

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace wick
