#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "wick/export.h"
#include "wick/fast.h"
#include "wick/tensor.h"

// What a model's forward is given, and how its layers reach the state that they have declared.
namespace wick {

/// The tokens in a page of the cache.
inline constexpr std::int64_t kPageSize = 64;

/// The tokens of several sequences, packed without padding. All tensors are on the model's device,
/// so that a captured step can be replayed on new contents, and are i32 unless stated.
struct WICK_API Batch {
  enum class Kind : std::uint8_t {
    /// Whole sequences and no cache, as in training.
    whole,
    /// Any number of each sequence's next tokens.
    prefill,
    /// Each sequence's newest token. These steps are captured.
    decode,
    /// Each sequence's newest token, and then drafts of the next ones. These are captured too, and
    /// their padding may have sequences without tokens, or without keys.
    verify
  };
  /// Where one group of Pages lies in the cache.
  struct Paging {
    /// [tokens]: page × kPageSize + offset, or -1 to store nothing. Over a source, there is one for
    /// each row of `source`.
    Tensor rows;
    /// [sequences, pages]. Entries past a sequence's length or behind its window are not read.
    Tensor block_table;
    /// [sequences]: their lengths, these tokens included, or those of their sources.
    Tensor lengths;
  };

  /// Whole sequences.
  static Batch pack(std::span<const std::vector<std::int32_t>> sequences, Device device);
  /// The same from [sequences, tokens] ids, on their device. The host does not wait.
  static Batch of(const Tensor& ids);

  Kind kind = Kind::whole;
  /// [tokens].
  Tensor ids;
  /// If defined, float [tokens, width]: what stands in for the ids' embeddings, as media do.
  Tensor embeddings;
  /// [tokens], or [3, tokens] for a model whose positions have three axes.
  Tensor positions;
  /// [sequences + 1]: sequence b owns tokens [offsets[b], offsets[b + 1]).
  Tensor query_offsets;
  /// No sequence has more tokens in this batch.
  std::int64_t max_queries = 0;
  /// [tokens]: the length of each token's sequence, with the chunks of it that are still to come.
  Tensor sequence_lengths;
  /// If any token has an adapter, [tokens]: its number, or -1 for none.
  Tensor adapters;
  /// If defined, float [positions, width]: what `Model::encode` has made of some sources. Whole
  /// sequences bring one each. Other batches bring only those that are not in the cache yet.
  Tensor source;
  /// [sources + 1]: where each of those starts.
  Tensor source_offsets;
  /// Whether only each sequence's last row of the result is read, so that the others may be
  /// anything.
  bool reads_last_rows = false;

  // The rest is for Pages and State, and is not set for whole sequences.

  const class StateCache* cache = nullptr;
  std::vector<Paging> paging;
  /// [sequences]: which entry of each State is a sequence's own.
  Tensor slots;
  /// If defined, states are stored token by token, to be rolled back; see `fast::Sequences`.
  Tensor token_slots;
};

/// What the rows of Pages stand for.
enum class Span : std::uint8_t {
  /// The sequence's own tokens.
  tokens,
  /// The positions of what `Model::encode` made of its source.
  source
};

struct PagesSpec {
  /// What is kept for each position.
  Shape row;
  /// The activations' unless given.
  std::optional<DType> dtype;
  /// How many positions a query sees, its own included. 0 means all. Older pages are freed.
  std::int64_t window = 0;
  Span over = Span::tokens;
};

/// A paged cache that a layer has declared with `Weights::pages`. Layers that hold copies share it.
class WICK_API Pages {
 public:
  /// [pages, kPageSize, row...], for all sequences. Rows that were never written hold anything.
  /// Over a source, only the last dimension need be dense.
  const Tensor& data(const Batch& batch) const;
  const Batch::Paging& paging(const Batch& batch) const;
  /// Stores [tokens, row...] at the batch's positions, or a row for each of its `source`.
  void write(const Batch& batch, const Tensor& values) const;

 private:
  friend class Weights;
  Pages(const void* owner, std::size_t index) : owner_(owner), index_(index) {}

  const void* owner_;
  std::size_t index_;
};

/// Recurrent state that a layer has declared with `Weights::state`: a tensor for each sequence,
/// which starts as zeros.
class WICK_API State {
 public:
  /// From the state and one token's input, to the next state and that token's output. All four have
  /// a row for each sequence.
  using Recurrence = std::function<std::pair<Tensor, Tensor>(const Tensor&, const Tensor&)>;

  /// Reads the state, takes it through each sequence's rows of `x` in turn, and writes it. Returns
  /// the outputs, [tokens, ...]. It can be captured and trained, but is called once for each token
  /// of the longest sequence, so a kernel of one's own reads prompts much faster.
  Tensor scan(const Batch& batch, const Tensor& x, const Recurrence& recurrence) const;

  /// [sequences, shape...], from before the batch's tokens.
  Tensor read(const Batch& batch) const;
  /// Stores what it is after them.
  void write(const Batch& batch, const Tensor& values) const;
  /// For `fast::causal_conv` and `fast::linear_attention`, which read and write it.
  fast::Sequences sequences(const Batch& batch) const;
  /// [slots, shape...], for a kernel that goes by `Batch::slots` itself. State that is reached this
  /// way or by `write` cannot be rolled back, so its model runs without speculative decoding.
  const Tensor& data(const Batch& batch) const;

 private:
  friend class Weights;
  State(const void* owner, std::size_t index, const Shape& shape, DType dtype)
      : owner_(owner), index_(index), shape_(shape), dtype_(dtype) {}

  const Tensor& entries(const Batch& batch) const;

  const void* owner_;
  std::size_t index_;
  Shape shape_;
  DType dtype_;
};

}  // namespace wick
