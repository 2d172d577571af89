#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "core/backend.h"
#include "engine/logits_processor.h"

namespace wick {

/// Calling it waits for a step, and gives what it drew: for each row, and after each of its drafts.
using PendingDraws = std::function<std::vector<Draw>()>;

/// The sampler, with what it keeps on the device for each slot. The tables are written only for
/// requests that use them, so on the host the others cost no memory.
class SlotSampler {
 public:
  /// `outputs` is i32 [2 × slots]: each slot's newest token, then its log-probability, as f32.
  /// `processor` may be null.
  SlotSampler(Tensor outputs, std::int64_t vocabulary, std::shared_ptr<LogitsProcessor> processor);

  /// For the draw after so many of the row's drafts.
  static SamplingRow row_for(const Step::Row& row, std::size_t drafts = 0);

  /// Comes before each step.
  void upload_tables(const Step& step);
  /// Launches any kernel that this needs.
  void rehearse() const;
  /// Can be captured.
  void sample(const Tensor& logits, const Tensor& rows) const;
  PendingDraws download(const Step& step) const;

 private:
  void upload_counts(const Sequence& sequence) const;
  void upload_biases(const Request& request, const TokenRules::Position& position, int slot) const;
  void upload_mask(const Request& request, const TokenRules::Position& position,
                   const std::vector<std::uint32_t>& mask, int slot) const;
  void fill_draft_tables(const Step::Row& row) const;

  Tensor outputs_;
  /// i32 [2, slots, n]: the likeliest tokens, then their log-probabilities, as f32.
  Tensor likeliest_;
  /// All but the logits and the rows.
  SampleArgs tables_;
  std::shared_ptr<LogitsProcessor> processor_;
  /// The rows of the coming step's logits that requests want. That step is never a captured one.
  std::vector<std::int64_t> wanted_rows_;
  mutable std::vector<PendingDownload> wanted_logits_;
};

}  // namespace wick
