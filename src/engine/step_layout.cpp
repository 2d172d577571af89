#include "engine/step_layout.h"

#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "engine/slot_sampler.h"

namespace wick {
namespace {

/// Sections start on 16 bytes.
constexpr std::int64_t kAlignment = 4;

std::int32_t word(std::int64_t value) { return static_cast<std::int32_t>(value); }

/// Nothing if only the device knows it.
std::optional<TokenId> known_token(const Step::Row& row, std::int64_t position) {
  if (position >= row.end) return row.drafts[position - row.end].token;
  if (position == std::ssize(row.sequence->tokens)) return std::nullopt;
  return row.sequence->tokens[position];
}

}  // namespace

StepShape StepShape::of(const Step& step) {
  StepShape shape{.kind = step.is_decode ? Batch::Kind::decode : Batch::Kind::prefill,
                  .rows = std::ssize(step.rows)};
  for (const Step::Row& row : step.rows) {
    if (const std::int64_t scored = std::ssize(row.scored()); scored > 0) {
      if (shape.scored_end == 0) shape.scored_begin = shape.tokens;
      shape.scored_end = shape.tokens + scored;
    }
    shape.tokens += row.drafts_end() - row.start;
    shape.samples += row.samples() ? 1 : 0;
    shape.max_queries = std::max(shape.max_queries, row.drafts_end() - row.start);
    shape.adapted = shape.adapted || row.sequence->request.adapter;
  }
  if (!step.has_drafts) return shape;
  shape.kind = Batch::Kind::verify;
  shape.samples = shape.tokens;
  return shape;
}

bool StepShape::holds(const StepShape& other) const {
  if (other.kind != kind || other.adapted != adapted) return false;
  if (kind == Batch::Kind::decode) return other.rows <= rows;
  const std::int64_t padding = tokens - other.tokens;
  return kind == Batch::Kind::verify && other.rows < rows && padding >= 0 && padding <= max_queries;
}

StepLayout::Limits StepLayout::Limits::of(const CacheShape& shape, std::int64_t slots,
                                          std::int64_t context) {
  return {.slots = slots,
          .groups = std::ranges::count(shape.groups(), Span::tokens, &CacheShape::Group::over),
          .pages = ceil_div(context, kPageSize),
          .source_pages = ceil_div(shape.source_positions, kPageSize),
          .has_state = !shape.states.empty()};
}

StepLayout::StepLayout(const Limits& limits, const StepShape& shape)
    : limits_(limits),
      shape_(shape),
      size_(2 * limits.slots),
      known_tokens_(reserve(shape.tokens)),
      token_sources_(reserve(shape.tokens)),
      positions_(reserve(shape.tokens)),
      sequence_lengths_(reserve(shape.tokens)),
      query_offsets_(reserve(shape.rows + 1)),
      key_lengths_(reserve(shape.rows)),
      cache_rows_(reserve(limits.groups * shape.tokens)),
      logit_rows_(reserve(shape.samples)),
      sampling_rows_(reserve(shape.samples * SamplingRow::kWords)),
      adapters_(reserve(shape.adapted ? shape.tokens : 0)),
      slots_(reserve(limits.has_state ? shape.rows : 0)),
      token_slots_(
          reserve(limits.has_state && shape.kind == Batch::Kind::verify ? shape.tokens : 0)),
      source_lengths_(reserve(limits.source_pages > 0 ? shape.rows : 0)),
      source_tables_(reserve(shape.rows * limits.source_pages)),
      block_tables_(reserve(limits.pages * limits.groups * shape.rows)) {}

std::int64_t StepLayout::reserve(std::int64_t words) {
  const std::int64_t start = round_up(size_, kAlignment);
  size_ = start + words;
  return start;
}

std::int64_t StepLayout::pages_in(std::int64_t uploaded) const {
  if (limits_.groups == 0) return 0;
  return (upload_start() + uploaded - block_tables_) / (limits_.groups * shape_.rows);
}

/// It has token 0 from position 0 on, stores nothing and sees no keys.
Step::Row StepLayout::padding_row(std::int64_t first_token) const {
  return {.end = shape_.kind == Batch::Kind::verify ? shape_.tokens - first_token : 1};
}

void StepLayout::pack_row(const Step::Row& row, std::int64_t first_token,
                          std::span<std::int32_t> words) const {
  const Sequence* sequence = row.sequence;
  for (std::int64_t position = row.start; position < row.drafts_end(); ++position) {
    const std::int64_t token = first_token + position - row.start;
    const std::optional<TokenId> known = sequence ? known_token(row, position) : 0;
    words[known_tokens_ + token] = known.value_or(0);
    words[token_sources_ + token] = known ? word(known_tokens_ + token) : sequence->slot;
    words[positions_ + token] = word(position);
    words[sequence_lengths_ + token] = sequence ? word(std::max(row.length(), position + 1)) : 0;
    if (shape_.adapted) {
      words[adapters_ + token] = sequence ? sequence->request.adapter.value_or(-1) : -1;
    }
    for (std::int64_t group = 0; group < limits_.groups; ++group) {
      words[cache_rows_ + group * shape_.tokens + token] =
          sequence ? cache_row(sequence->tables.pages(group), position) : -1;
    }
  }
}

void StepLayout::pack_tokens(const Step& step, std::span<std::int32_t> words) const {
  std::int64_t token = 0;
  for (std::int64_t r = 0; r < shape_.rows; ++r) {
    const Step::Row padding = padding_row(token);
    const Step::Row& row = r < std::ssize(step.rows) ? step.rows[r] : padding;
    words[query_offsets_ + r] = word(token);
    words[key_lengths_ + r] = row.sequence ? word(row.drafts_end()) : 0;
    pack_row(row, token, words);
    token += row.drafts_end() - row.start;
  }
  words[query_offsets_ + shape_.rows] = word(token);
}

void StepLayout::pack_samples(const Step& step, std::span<std::int32_t> words) const {
  // When every row's logits are computed, those that are not wanted are skipped.
  const bool every_row = shape_.samples == shape_.rows;
  for (std::int64_t r = 0, sample = 0; r < shape_.rows; ++r) {
    const bool wanted = r < std::ssize(step.rows) && step.rows[r].samples();
    if (!wanted && !every_row) continue;
    const SamplingRow row = wanted ? SlotSampler::row_for(step.rows[r]) : SamplingRow{};
    std::memcpy(&words[sampling_rows_ + sample * SamplingRow::kWords], &row, sizeof row);
    words[logit_rows_ + sample++] = words[query_offsets_ + r + 1] - 1;
  }
}

/// A token's slot takes both the draw and the recurrent state after it.
void StepLayout::pack_verified_samples(const Step& step, std::span<std::int32_t> words) const {
  std::int64_t token = 0;
  const auto pack_next = [&](const SamplingRow& row) {
    std::memcpy(&words[sampling_rows_ + token * SamplingRow::kWords], &row, sizeof row);
    if (limits_.has_state) words[token_slots_ + token] = row.slot;
    ++token;
  };
  for (const Step::Row& row : step.rows) {
    for (std::size_t drafts = 0; drafts <= row.drafts.size(); ++drafts)
      pack_next(SlotSampler::row_for(row, drafts));
  }
  while (token < shape_.tokens) pack_next({});
}

void StepLayout::pack_slots(const Step& step, std::span<std::int32_t> words) const {
  for (std::int64_t r = 0; r < shape_.rows; ++r) {
    words[slots_ + r] =
        r < std::ssize(step.rows) ? step.rows[r].sequence->slot : word(limits_.slots);
  }
}

void StepLayout::pack_sources(const Step& step, std::span<std::int32_t> words) const {
  std::ranges::fill(words.first(block_tables_).subspan(source_lengths_), 0);
  for (std::int64_t r = 0; r < std::ssize(step.rows); ++r) {
    const CachedSource& source = *step.rows[r].sequence->source;
    words[source_lengths_ + r] = word(source.positions);
    std::ranges::copy(source.pages, &words[source_tables_ + r * limits_.source_pages]);
  }
}

/// Returns the end of the part in use.
std::int64_t StepLayout::pack_block_tables(const Step& step, std::span<std::int32_t> words) const {
  std::int64_t longest = 0;
  for (const Step::Row& row : step.rows) longest = std::max(longest, row.drafts_end());
  const std::int64_t stride = limits_.groups * shape_.rows;
  const std::span tables = words.subspan(block_tables_, ceil_div(longest, kPageSize) * stride);
  std::ranges::fill(tables, 0);
  for (std::int64_t group = 0; group < limits_.groups; ++group) {
    for (std::int64_t r = 0; r < std::ssize(step.rows); ++r) {
      const std::span pages = step.rows[r].sequence->tables.pages(group);
      for (std::int64_t i = 0; i < ceil_div(step.rows[r].drafts_end(), kPageSize); ++i) {
        tables[i * stride + group * shape_.rows + r] = pages[i];
      }
    }
  }
  return block_tables_ + std::ssize(tables);
}

std::span<const std::int32_t> StepLayout::pack(const Step& step,
                                               std::span<std::int32_t> words) const {
  pack_tokens(step, words);
  step.has_drafts ? pack_verified_samples(step, words) : pack_samples(step, words);
  if (limits_.has_state) pack_slots(step, words);
  if (limits_.source_pages > 0) pack_sources(step, words);
  return words.first(pack_block_tables(step, words)).subspan(upload_start());
}

StepLayout::Inputs StepLayout::view(const Tensor& buffer, const StateCache& cache) const {
  const auto section = [&](std::int64_t start, const Shape& shape) {
    return buffer.narrow(0, start, shape.numel()).view(shape);
  };
  const bool verifies = shape_.kind == Batch::Kind::verify;
  Inputs inputs{.batch = {.kind = shape_.kind,
                          .ids = index_select(buffer, 0, section(token_sources_, {shape_.tokens})),
                          .positions = section(positions_, {shape_.tokens}),
                          .query_offsets = section(query_offsets_, {shape_.rows + 1}),
                          .max_queries = shape_.max_queries,
                          .sequence_lengths = section(sequence_lengths_, {shape_.tokens}),
                          .reads_last_rows = shape_.scored_end == 0 && !verifies,
                          .cache = &cache},
                .logit_rows = section(logit_rows_, {shape_.samples}),
                .sampling_rows = section(sampling_rows_, {shape_.samples, SamplingRow::kWords})};
  const Tensor cache_rows = section(cache_rows_, {limits_.groups, shape_.tokens});
  const Tensor tables = section(block_tables_, {limits_.pages, limits_.groups, shape_.rows});
  for (std::int64_t group = 0; group < limits_.groups; ++group) {
    inputs.batch.paging.push_back({cache_rows.select(0, group),
                                   tables.select(1, group).transpose(0, 1),
                                   section(key_lengths_, {shape_.rows})});
  }
  if (limits_.source_pages > 0) {
    inputs.batch.paging.push_back(
        {.block_table = section(source_tables_, {shape_.rows, limits_.source_pages}),
         .lengths = section(source_lengths_, {shape_.rows})});
  }
  if (shape_.adapted) inputs.batch.adapters = section(adapters_, {shape_.tokens});
  if (limits_.has_state) inputs.batch.slots = section(slots_, {shape_.rows});
  if (limits_.has_state && verifies)
    inputs.batch.token_slots = section(token_slots_, {shape_.tokens});
  return inputs;
}

}  // namespace wick
