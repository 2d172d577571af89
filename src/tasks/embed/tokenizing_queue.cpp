#include "tasks/embed/tokenizing_queue.h"

#include <system_error>

namespace wick {
namespace {

constexpr std::int64_t kBatchesAhead = 2;

}  // namespace

TokenizingQueue::TokenizingQueue(const Options& options, std::function<Input(std::size_t)> tokenize)
    : options_(options), tokenize_(std::move(tokenize)) {
  workers_.reserve(options.threads);
  try {
    for (int i = 0; i < options.threads; ++i) {
      workers_.push_back(std::async(std::launch::async, [this] { work(); }));
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
}

TokenizingQueue::~TokenizingQueue() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  has_room_.notify_all();
}

void TokenizingQueue::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_room_.wait(
        lock, [&] { return stopping_ || waiting_tokens_ < kBatchesAhead * options_.batch_tokens; });
    if (stopping_ || claimed_ == options_.texts) return;
    tokenize_next(lock);
  }
}

void TokenizingQueue::tokenize_next(std::unique_lock<std::mutex>& lock) {
  const std::size_t index = claimed_++;
  lock.unlock();
  Result result;
  try {
    result.input = tokenize_(index);
  } catch (...) {
    result.failure = std::current_exception();
  }
  lock.lock();
  // Nothing after a failure will be taken.
  if (result.failure) claimed_ = options_.texts;
  waiting_tokens_ += std::ssize(result.input.tokens.ids);
  results_.emplace(index, std::move(result));
  if (index == taken_) has_result_.notify_one();
}

std::vector<TokenizingQueue::Input> TokenizingQueue::take_batch() {
  std::vector<Input> batch;
  std::unique_lock lock(mutex_);
  for (std::int64_t tokens = 0; taken_ < options_.texts; ++taken_) {
    while (!results_.contains(taken_)) {
      claimed_ < options_.texts ? tokenize_next(lock) : has_result_.wait(lock);
    }
    Result& next = results_.begin()->second;
    if (next.failure) std::rethrow_exception(next.failure);
    const std::int64_t length = std::ssize(next.input.tokens.ids);
    if (!batch.empty() && tokens + length > options_.batch_tokens) break;
    tokens += length;
    waiting_tokens_ -= length;
    batch.push_back(std::move(next.input));
    results_.erase(results_.begin());
  }
  has_room_.notify_all();
  return batch;
}

}  // namespace wick
