#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "engine/pages.h"
#include "engine/request.h"

namespace wick {

/// A request that is running.
struct Sequence {
  Sequence(RequestId request_id, Request submitted, std::span<PagePool> pools)
      : id(request_id),
        request(std::move(submitted)),
        tokens(request.prompt),
        prefill_size(prompt_size()),
        tables(pools) {}

  std::int64_t prompt_size() const { return std::ssize(request.prompt); }

  RequestId id;
  /// Its max_tokens is set, and within the context.
  Request request;
  /// The prompt, and the new tokens that have reached the host.
  std::vector<TokenId> tokens;
  /// How many tokens are read before one is drawn: the prompt, or all that it had on starting over.
  std::int64_t prefill_size;
  BlockTables tables;
  /// Where its newest token and its penalty counts are on the device.
  int slot = 0;
  std::int64_t cached_tokens = 0;
  /// How many tokens have been given to the model, in steps that may not have run yet.
  std::int64_t queued = 0;
  int steps_in_flight = 0;
  bool ended = false;
};

/// One forward of the model.
struct Step {
  /// A sequence's tokens [start, end). The last one may be known only to the device.
  struct Row {
    /// How many tokens the sequence has drawn before this step. Negative within the prompt.
    std::int64_t draw() const { return end - sequence->prompt_size(); }
    bool samples() const { return end >= sequence->prefill_size; }
    /// The sequence's length, with the chunks that are still to be read.
    std::int64_t length() const { return std::max(end, sequence->prefill_size); }

    Sequence* sequence = nullptr;
    std::int64_t start = 0;
    std::int64_t end = 0;
  };

  std::vector<Row> rows;
};

/// What a step drew for a slot.
struct Draw {
  TokenId token = 0;
  float logprob = 0;
};

}  // namespace wick
