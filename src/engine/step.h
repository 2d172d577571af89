#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/ngram_lookup.h"
#include "engine/prefix_cache.h"
#include "engine/request.h"
#include "engine/source_cache.h"

namespace wick {

/// A request that runs, or waits to.
struct Sequence {
  enum class Stage : std::uint8_t {
    live,
    /// Goes back to wait once its steps in flight are done, whose tokens do not count.
    spoilt,
    ended
  };

  Sequence(RequestId request_id, Request submitted, std::span<PagePool> pools,
           PrefixCache& prefixes)
      : id(request_id),
        request(std::move(submitted)),
        tokens(request.prompt),
        tables(pools),
        trail(prefixes) {}

  std::int64_t prompt_size() const { return std::ssize(request.prompt); }
  /// How many tokens it has yet to read before it draws one.
  std::int64_t unread() const { return std::max<std::int64_t>(prefill_size - queued, 0); }
  bool is_reading() const { return stage == Stage::live && unread() > 0; }
  /// The tokens that are, or are queued to be, in the cache. The newest is left out: it is there
  /// only on a device that runs a step ahead, and all devices are to reuse the same. So too, no
  /// sequence sees what another stores in a decode step, which `decode_attention` relies on.
  std::span<const TokenId> stored() const {
    return std::span(tokens).first(std::min<std::int64_t>(queued, std::ssize(tokens) - 1));
  }

  RequestId id;
  /// Its max_tokens is set, and within the context.
  Request request;
  /// The prompt, and the new tokens that have reached the host.
  std::vector<TokenId> tokens;
  /// Those that have reached the host, until its first event takes them.
  std::vector<ScoredToken> prompt_scores;
  /// What its constraint allows next.
  std::vector<std::uint32_t> mask;
  /// How much of the prompt was in the cache when it first started.
  std::optional<std::int64_t> cached_tokens;
  std::shared_ptr<CachedSource> source;
  /// All but its tokens that its keys and its state depend on, as of when it last waited.
  PrefixCache::Scope scope;
  /// Where in the prompt others may start from within a page. They rise, up to the prompt's end.
  std::vector<std::int64_t> text_ends;
  bool trusts_cache = true;
  Stage stage = Stage::live;
  /// How many tokens are read before one is drawn: all that it had when it last waited.
  std::int64_t prefill_size = 0;
  /// How many tokens are in the cache, or in steps that may not have run yet. While it waits, how
  /// many were there when it last looked.
  std::int64_t queued = 0;
  /// From its first token on, if it may have drafts.
  std::optional<NgramLookup> lookup;
  bool has_drafted = false;

  // While it runs.

  BlockTables tables;
  PrefixCache::Trail trail;
  /// Where its newest token, its sampler's tables and its recurrent state are on the device.
  int slot = 0;
  /// Whether some of its keys were in the cache when it last started.
  bool borrowed = false;
  /// Where it last started or had a snapshot taken.
  std::int64_t last_snapshot = 0;
  /// Where it last had one taken within a text, or 0.
  std::int64_t last_interval = 0;
  int steps_in_flight = 0;
};

using Sequences = std::list<Sequence>;

/// Between slots of the recurrent state.
struct StateCopy {
  static constexpr std::int32_t kZeros = -1;

  std::int32_t from = 0;
  std::int32_t to = 0;
};

/// A guess at a sequence's next token, which a step takes as if it had been drawn. The draw after
/// it, and the state, go to a slot of its own, to which the sequence moves if the guess was right.
struct DraftedToken {
  TokenId token = 0;
  int slot = 0;
};

/// One forward of the model.
struct Step {
  /// A sequence's tokens [start, end). The last one may be known only to the device.
  struct Row {
    /// How many tokens the sequence has drawn before this step. Negative within the prompt.
    std::int64_t draw() const { return end - sequence->prompt_size(); }
    bool samples() const { return end >= sequence->prefill_size; }
    /// The prompt's tokens that its first ones predict, if those are to be scored.
    std::span<const TokenId> scored() const {
      const Request& request = sequence->request;
      const std::int64_t count = std::min(end + 1, sequence->prompt_size()) - (start + 1);
      if (!request.scores_prompt || count < 1) return {};
      return std::span(request.prompt).subspan(start + 1, count);
    }
    /// The sequence's length, with the chunks that are still to be read.
    std::int64_t length() const { return std::max(end, sequence->prefill_size); }
    std::int64_t drafts_end() const { return end + std::ssize(drafts); }

    Sequence* sequence = nullptr;
    std::int64_t start = 0;
    std::int64_t end = 0;
    /// They follow `end`.
    std::vector<DraftedToken> drafts;
  };

  /// Whether every row brings just the token that its sequence has drawn last, and any drafts.
  bool is_decode = true;
  bool has_drafts = false;
  /// Made in this order, before the forward.
  std::vector<PageCopy> copies;
  std::vector<StateCopy> state_copies;
  /// To be encoded.
  std::vector<const CachedSource*> sources;
  std::vector<Row> rows;
};

/// What a step drew for a slot.
struct Draw {
  TokenId token = 0;
  float logprob = 0;
  std::vector<TokenLogprob> top_logprobs;
  std::vector<float> logits;
  std::vector<ScoredToken> prompt_scores;
};

}  // namespace wick
