#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <vector>

#include "tasks/embed/embedding_model.h"

namespace wick {

/// Tokenizes a list of texts on threads of its own, a bounded way ahead of the one thread that
/// takes them, in order, in batches.
class TokenizingQueue {
 public:
  using Input = EmbeddingModel::Input;

  struct Options {
    std::size_t texts = 0;
    /// Beside the taker, who tokenizes too rather than wait.
    int threads = 0;
    std::int64_t batch_tokens = 0;
  };

  /// `tokenize` is given a text's index, on any thread.
  TokenizingQueue(const Options& options, std::function<Input(std::size_t)> tokenize);
  ~TokenizingQueue();
  TokenizingQueue(const TokenizingQueue&) = delete;
  TokenizingQueue& operator=(const TokenizingQueue&) = delete;

  /// As many of the next inputs as fit a batch, and none at the end. Throws what `tokenize` threw
  /// for the first text that failed.
  std::vector<Input> take_batch();

 private:
  struct Result {
    Input input;
    std::exception_ptr failure;
  };

  void work();
  /// Tokenizes the first text that nobody has claimed, with the lock released meanwhile.
  void tokenize_next(std::unique_lock<std::mutex>& lock);

  Options options_;
  std::function<Input(std::size_t)> tokenize_;

  std::mutex mutex_;
  std::condition_variable has_room_, has_result_;
  std::size_t claimed_ = 0;
  std::size_t taken_ = 0;
  std::map<std::size_t, Result> results_;
  std::int64_t waiting_tokens_ = 0;
  bool stopping_ = false;
  /// Last, so that they are joined while the rest still exists.
  std::vector<std::future<void>> workers_;
};

}  // namespace wick
