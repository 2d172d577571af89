#pragma once

#include <cstddef>
#include <memory>

#include "server/http/budget.h"
#include "server/http/exchange.h"

namespace wick::server::tei {

/// Bounds the memory of answers that can be far larger than their requests. Copies share it.
class LargeAnswers {
 public:
  /// For all of them together. 32 inputs of 512 tokens at a width of 1,024 take 352 MiB.
  static constexpr std::size_t kMaxBytes = std::size_t{1} << 30;

  /// Sets the bytes aside until the client has its answer or has gone, and the share is dropped.
  /// Throws a 422 if they could never fit, and a 429 if they do not now.
  std::shared_ptr<Budget::Share> reserve(std::size_t bytes, Exchange& exchange) const;

 private:
  Budget budget_{kMaxBytes};
};

}  // namespace wick::server::tei
