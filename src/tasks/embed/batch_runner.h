#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/runner.h"
#include "tasks/embed/batch_layout.h"
#include "tasks/embed/pooling.h"

namespace wick {

/// Takes batches through a network, each with one upload and one download.
class BatchRunner {
 public:
  using Input = EmbeddingModel::Input;
  using Outputs = std::vector<std::vector<float>>;

  struct Options {
    /// What suits the device.
    static Options of(Device device, std::int64_t max_batch_tokens);

    std::int64_t max_batch_tokens = 0;
    /// A batch with more tokens runs in pieces of about this many.
    std::int64_t piece_tokens = 0;
    /// Pads small batches to a few shapes, and records each shape once.
    bool capture = false;
  };

  /// Gets every kernel ready.
  BatchRunner(EmbeddingNetwork network, const Options& options);
  BatchRunner(const BatchRunner&) = delete;
  BatchRunner& operator=(const BatchRunner&) = delete;

  const EmbeddingNetwork& network() const { return network_; }
  /// The most that a batch's temporaries and results take.
  std::int64_t working_bytes() const;
  /// As EmbeddingModel::run, for inputs that have been checked.
  Outputs run(std::span<const Input> inputs);

 private:
  /// The rows that the host has to know: those of each sequence, and those that are asked for.
  struct Ranges {
    std::vector<TokenRange> sequences, per_token;
  };

  /// Flat f32: a row for each sequence, and then the tokens' vectors that are asked for.
  Tensor compute(const BatchShape& shape, const Ranges& ranges) const;
  Tensor pool(const Tensor& x, const BatchLayout::Views& views, const Ranges& ranges) const;
  void rehearse() const;
  void run_piece(std::span<const Input> inputs, Outputs& outputs);

  EmbeddingNetwork network_;
  /// No piece is larger in any respect.
  BatchShape most_;
  std::int64_t piece_tokens_;
  Tensor buffer_;
  /// The shapes that are captured, and the f32 [sequences, dimensions] that each of them writes.
  std::vector<BatchShape> buckets_;
  Tensor result_;
  Runner<BatchShape> runner_;
};

}  // namespace wick
