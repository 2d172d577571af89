#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "core/stopwatch.h"
#include "tasks/embed/embedding_model.h"

namespace wick::server::tei {

/// Runs a model on a thread of its own. A batch takes the inputs that have waited longest, of any
/// jobs, until it has enough tokens. It never waits for more: they gather while the last one runs.
class Batcher {
 public:
  using Input = EmbeddingModel::Input;
  using Outputs = std::vector<std::vector<float>>;
  using Model = std::function<Outputs(std::span<const Input>)>;

  struct Limits {
    std::int64_t tokens = 0;
    std::int64_t inputs = 0;
  };

  struct Result {
    /// One for each input, all finite, unless there is an error.
    Outputs outputs;
    std::string error;
    /// Until its first batch began, and from then on.
    double queue_seconds = 0;
    double inference_seconds = 0;
  };

  struct Job {
    /// At least one.
    std::vector<Input> inputs;
    /// It may take minutes, so it goes to the back of the queue after each of its batches.
    bool is_bulk = false;
    /// Once it is set, the job is dropped before the next batch.
    std::shared_ptr<const std::atomic<bool>> cancelled;
    /// Called on the batcher's thread, so it has to be quick.
    std::function<void(Result)> on_done;
  };

  Batcher(Model model, const Limits& limits);
  /// Drops the jobs that are left.
  ~Batcher();

  void submit(Job job);

  std::int64_t waiting_inputs() const { return waiting_inputs_; }
  /// False while the model fails on the simplest input.
  bool healthy() const { return healthy_; }

 private:
  struct Entry {
    std::int64_t untaken() const { return static_cast<std::int64_t>(job.inputs.size() - taken); }

    Job job;
    Stopwatch stopwatch;
    /// How many of its inputs have gone into batches.
    std::size_t taken = 0;
    Result result;
  };

  /// One job's inputs in a batch.
  struct Part {
    Entry* entry;
    std::size_t first;
    std::size_t count;
  };

  struct Batch {
    std::vector<Input> inputs;
    std::vector<Part> parts;
  };

  void work();
  bool await_jobs();
  Batch form_batch();
  void run(const Batch& batch);
  void retire_jobs();
  bool probe() const;
  Result attempt(std::span<const Input> inputs) const;

  const Model model_;
  const Limits limits_;
  std::atomic<std::int64_t> waiting_inputs_ = 0;
  std::atomic<bool> healthy_ = true;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Entry> arrived_;
  bool stopping_ = false;

  /// Only the thread uses this.
  std::list<Entry> queue_;
  std::thread thread_;
};

}  // namespace wick::server::tei
