#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/engine_options.h"
#include "engine/step.h"
#include "nn/state_cache.h"

namespace wick {

/// The sizes that a step's kernels are launched with.
struct StepShape {
  static StepShape of(const Step& step);
  static StepShape decode(std::int64_t rows, bool adapted = false) {
    return {Batch::Kind::decode, rows, rows, rows, 1, adapted};
  }
  static StepShape verify(std::int64_t tokens, std::int64_t rows) {
    return {Batch::Kind::verify, tokens, rows, tokens,
            std::min(tokens, EngineOptions::kDrafts.max + 1)};
  }

  bool operator==(const StepShape&) const = default;
  /// Prompts are not padded.
  bool holds(const StepShape& other) const;

  Batch::Kind kind = Batch::Kind::prefill;
  std::int64_t tokens = 0;
  std::int64_t rows = 0;
  /// How many tokens have their logits sampled: the last of some rows, or with drafts, all.
  std::int64_t samples = 0;
  std::int64_t max_queries = 0;
  /// Whether any row has an adapter.
  bool adapted = false;
  /// The tokens that prompts are scored from lie in this range.
  std::int64_t scored_begin = 0, scored_end = 0;
};

/// Where a step's data lie in the one i32 buffer that the host and the device share.
///
///   written by the sampler   each slot's newest token; its log-probability, as f32
///   uploaded for each step   the tokens that the host knows; for each token, the index in this
///                            buffer of its id; positions; sequence lengths; query offsets; key
///                            lengths; cache rows; logit rows; SamplingRows; where needed,
///                            adapters, slots by row and by token, and the sources' lengths and
///                            block tables; the tokens' block tables, as [page, group, row]
///
/// So a step can take its tokens from the step before without waiting for the host, and only the
/// start of the block tables, the part in use, has to be uploaded.
class StepLayout {
 public:
  /// What stays the same from step to step.
  struct Limits {
    static Limits of(const CacheShape& shape, std::int64_t slots, std::int64_t context);

    /// With those for drafts. Rows of padding use the recurrent state in one more.
    std::int64_t slots = 0;
    /// Over tokens.
    std::int64_t groups = 0;
    /// In the longest block table. These lie last, so no section moves with it.
    std::int64_t pages = 0;
    /// In the longest source.
    std::int64_t source_pages = 0;
    bool has_state = false;
  };
  /// Views of the buffer, and the ids that it names.
  struct Inputs {
    Batch batch;
    Tensor logit_rows;
    Tensor sampling_rows;
  };

  StepLayout(const Limits& limits, const StepShape& shape);

  /// In words.
  std::int64_t size() const { return size_; }
  std::int64_t upload_start() const { return known_tokens_; }

  /// The entries of each block table in an upload of so many words.
  std::int64_t pages_in(std::int64_t uploaded) const;

  /// Writes the step into the host's copy of the buffer, and returns the words to upload.
  /// What the shape has beyond the step becomes padding: rows of one token in a decode step, and
  /// with drafts, a row of all the tokens left and then empty ones.
  std::span<const std::int32_t> pack(const Step& step, std::span<std::int32_t> words) const;
  Inputs view(const Tensor& buffer, const StateCache& cache) const;

 private:
  std::int64_t reserve(std::int64_t words);
  Step::Row padding_row(std::int64_t first_token) const;
  void pack_row(const Step::Row& row, std::int64_t first_token,
                std::span<std::int32_t> words) const;
  void pack_tokens(const Step& step, std::span<std::int32_t> words) const;
  void pack_samples(const Step& step, std::span<std::int32_t> words) const;
  void pack_verified_samples(const Step& step, std::span<std::int32_t> words) const;
  void pack_slots(const Step& step, std::span<std::int32_t> words) const;
  void pack_sources(const Step& step, std::span<std::int32_t> words) const;
  std::int64_t pack_block_tables(const Step& step, std::span<std::int32_t> words) const;

  Limits limits_;
  StepShape shape_;
  std::int64_t size_ = 0;
  // Where each section starts.
  std::int64_t known_tokens_, token_sources_, positions_, sequence_lengths_, query_offsets_,
      key_lengths_, cache_rows_, logit_rows_, sampling_rows_, adapters_, slots_, token_slots_,
      source_lengths_, source_tables_, block_tables_;
};

}  // namespace wick
