#include "engine/slot_sampler.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "core/arithmetic.h"
#include "core/tensor_impl.h"
#include "ops/fused.h"

namespace wick {
namespace {

/// Below this, dividing by the temperature could overflow, and the draw is as good as greedy.
constexpr float kLeastTemperature = 1e-6F;

/// The same words, as f32.
Tensor as_f32(const Tensor& words) { return reinterpret(words, DType::f32); }

template <typename Word>
void upload_row(const Tensor& table, int slot, const std::vector<Word>& words) {
  const Tensor row = table.select(0, slot);
  Backend::of(row).upload(words.data(), row.data(), byte_size(row));
}

/// Entry i of bytes that hold tokens and then as many log-probabilities.
TokenLogprob entry_of(std::span<const std::byte> bytes, std::int64_t i) {
  TokenLogprob entry;
  std::memcpy(&entry.token, &bytes[i * sizeof(TokenId)], sizeof(TokenId));
  std::memcpy(&entry.logprob, &bytes[bytes.size() / 2 + i * sizeof(float)], sizeof(float));
  return entry;
}

void copy_row(const Tensor& table, int from, int to) {
  table.select(0, to).copy_(table.select(0, from));
}

/// What `SampleArgs::counts` has for a token.
std::int32_t count_of(TokenId token, const TokenRules::Position& position) {
  const std::span prompt = position.tokens.first(position.prompt_size);
  const auto drawn = std::ranges::count(position.tokens.subspan(prompt.size()), token);
  return static_cast<std::int32_t>(drawn) +
         (std::ranges::find(prompt, token) != prompt.end() ? SamplingRow::kInPrompt : 0);
}

bool is_biased(const Request& request) {
  return !request.logit_bias.empty() || (request.rules && !request.rules->biases.empty());
}

TokenRules::Position position_of(const Step::Row& row) {
  return {row.sequence->tokens, row.sequence->prompt_size(), row.draw()};
}

bool wants_logits(const Step::Row& row) {
  return row.sequence->request.wants_logits && row.samples() && row.draw() == 0;
}

PendingDownload download_later(const Tensor& words) {
  return Backend::of(words).download_later(words.data(), byte_size(words));
}

std::vector<float> floats_of(std::span<const std::byte> bytes) {
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

}  // namespace

SlotSampler::SlotSampler(Tensor outputs, std::int64_t vocabulary,
                         std::shared_ptr<LogitsProcessor> processor)
    : outputs_(std::move(outputs)), processor_(std::move(processor)) {
  const std::int64_t slots = outputs_.numel() / 2;
  const Device device = outputs_.device();
  const auto listed = std::min<std::int64_t>(Request::kMaxTopLogprobs, vocabulary);
  likeliest_ = Tensor::empty({2, slots, listed}, DType::i32, device);
  tables_ = {.counts = Tensor::empty({slots, vocabulary}, DType::i32, device),
             .tokens = outputs_.narrow(0, 0, slots),
             .logprobs = as_f32(outputs_.narrow(0, slots, slots)),
             .masks = Tensor::empty({slots, ceil_div(vocabulary, 32)}, DType::i32, device),
             .biases = Tensor::empty({slots, vocabulary}, DType::f32, device),
             .top_tokens = likeliest_.select(0, 0),
             .top_logprobs = as_f32(likeliest_.select(0, 1))};
}

SamplingRow SlotSampler::row_for(const Step::Row& row, std::size_t drafts) {
  const Request& request = row.sequence->request;
  const Sampling& sampling = request.sampling;
  return {.slot = drafts == 0 ? row.sequence->slot : row.drafts[drafts - 1].slot,
          .masked = request.rules || (request.constraint && drafts == 0) ? 1 : 0,
          .biased = is_biased(request) ? 1 : 0,
          .repeat_penalty = sampling.repeat_penalty,
          .presence_penalty = sampling.presence_penalty,
          .frequency_penalty = sampling.frequency_penalty,
          .temperature = sampling.temperature < kLeastTemperature ? 0 : sampling.temperature,
          .top_k = sampling.top_k,
          .top_p = sampling.top_p,
          .min_p = sampling.min_p,
          .seed_low = static_cast<unsigned>(request.seed),
          .seed_high = static_cast<unsigned>(request.seed >> 32),
          .draw = static_cast<unsigned>(row.draw() + drafts),
          .listed = request.top_logprobs};
}

/// The sampler goes on counting from these.
void SlotSampler::upload_counts(const Sequence& sequence) const {
  std::vector<std::int32_t> counts(tables_.counts.size(1));
  for (const TokenId token : sequence.request.prompt) counts[token] = SamplingRow::kInPrompt;
  const std::span drawn = std::span(sequence.tokens).subspan(sequence.prompt_size());
  for (const TokenId token : drawn) ++counts[token];
  upload_row(tables_.counts, sequence.slot, counts);
}

void SlotSampler::upload_biases(const Request& request, const TokenRules::Position& position,
                                int slot) const {
  std::vector<float> biases(tables_.biases.size(1));
  for (const auto& [token, bias] : request.logit_bias) biases[token] = bias;
  if (request.rules) request.rules->add_biases(position, biases);
  upload_row(tables_.biases, slot, biases);
}

/// `mask` is a constraint's, or empty.
void SlotSampler::upload_mask(const Request& request, const TokenRules::Position& position,
                              const std::vector<std::uint32_t>& mask, int slot) const {
  if (!request.rules) return upload_row(tables_.masks, slot, mask);

  const std::int64_t vocabulary = tables_.biases.size(1);
  std::vector<std::uint32_t> allowed = mask;
  allowed.resize(tables_.masks.size(1), ~0U);
  allowed.back() &= ~0U >> (round_up(vocabulary, 32) - vocabulary);
  std::vector<std::uint32_t> unbanned = allowed;
  for (const TokenId token : request.rules->banned_at(position, request.end_tokens)) {
    if (token >= 0 && token < vocabulary) unbanned[token / 32] &= ~(1U << token % 32);
  }
  // The model's rules yield where they would leave no token, so that a constraint always holds.
  const bool leaves_one = std::ranges::any_of(unbanned, [](auto word) { return word != 0; });
  upload_row(tables_.masks, slot, leaves_one ? unbanned : allowed);
}

/// Makes each draft's slot what the sequence's would be, had it drawn the drafts up to that one.
void SlotSampler::fill_draft_tables(const Step::Row& row) const {
  const Request& request = row.sequence->request;
  const bool counts = row_for(row).has_penalty();
  if (!request.rules && !is_biased(request) && !counts) return;

  std::vector<TokenId> tokens = row.sequence->tokens;
  TokenRules::Position position = position_of(row);
  for (int before = row.sequence->slot; const DraftedToken& draft : row.drafts) {
    tokens.push_back(draft.token);
    position = {tokens, position.prompt_size, position.drawn + 1};
    if (request.rules) upload_mask(request, position, {}, draft.slot);
    if (request.rules && request.rules->biases_look_back()) {
      upload_biases(request, position, draft.slot);
    } else if (is_biased(request)) {
      copy_row(tables_.biases, before, draft.slot);
    }
    if (counts) {
      copy_row(tables_.counts, before, draft.slot);
      upload_row(tables_.counts.select(0, draft.slot), draft.token,
                 std::vector{count_of(draft.token, position)});
    }
    before = draft.slot;
  }
}

void SlotSampler::rehearse() const {
  copy_row(tables_.counts, 0, 1);
  copy_row(tables_.biases, 0, 1);
}

void SlotSampler::upload_tables(const Step& step) {
  wanted_rows_.clear();
  wanted_logits_.clear();
  for (std::int64_t sampled = 0; const Step::Row& row : step.rows) {
    if (!row.samples()) continue;
    if (wants_logits(row)) wanted_rows_.push_back(sampled);
    ++sampled;
    if (processor_) processor_->prepare(row);
    const Request& request = row.sequence->request;
    const TokenRules* rules = request.rules.get();
    const bool is_new_to_slot = row.end == row.sequence->prefill_size;
    if (request.constraint ||
        (rules && (is_new_to_slot || rules->bans_change_at(position_of(row))))) {
      upload_mask(request, position_of(row), row.sequence->mask, row.sequence->slot);
    }
    if (is_biased(request) && (is_new_to_slot || (rules && rules->biases_look_back()))) {
      upload_biases(request, position_of(row), row.sequence->slot);
    }
    if (is_new_to_slot && row_for(row).has_penalty()) upload_counts(*row.sequence);
    if (!row.drafts.empty()) fill_draft_tables(row);
  }
}

void SlotSampler::sample(const Tensor& logits, const Tensor& rows) const {
  for (const std::int64_t row : wanted_rows_)
    wanted_logits_.push_back(download_later(logits.select(0, row)));
  if (processor_)
    processor_->apply(logits, rows.select(1, offsetof(SamplingRow, slot) / sizeof(int)));
  SampleArgs args = tables_;
  args.logits = logits;
  args.rows = rows;
  wick::sample(args);
}

PendingDraws SlotSampler::download(const Step& step) const {
  struct Wanted {
    int slot;
    std::int64_t listed;
    PendingDownload logits;
  };
  const std::int64_t width = likeliest_.size(2);
  std::vector<Wanted> rows;
  rows.reserve(step.rows.size());
  for (std::size_t taken = 0; const Step::Row& row : step.rows) {
    const std::int64_t listed = row.samples() ? row.sequence->request.top_logprobs : 0;
    rows.push_back({row.sequence->slot, std::min(listed, width),
                    wants_logits(row) ? std::move(wanted_logits_.at(taken++)) : PendingDownload()});
    for (const DraftedToken& draft : row.drafts)
      rows.push_back({draft.slot, std::min(listed, width), {}});
  }
  const bool lists = std::ranges::any_of(rows, [](const Wanted& row) { return row.listed > 0; });
  return [rows = std::move(rows), width, outputs = download_later(outputs_),
          likeliest = lists ? download_later(likeliest_) : PendingDownload()] {
    const std::span<const std::byte> drawn = outputs();
    const std::span<const std::byte> tops = likeliest ? likeliest() : std::span<const std::byte>();
    std::vector<Draw> draws;
    for (const auto& [slot, listed, logits] : rows) {
      const TokenLogprob entry = entry_of(drawn, slot);
      draws.push_back({entry.token, entry.logprob});
      if (logits) draws.back().logits = floats_of(logits());
      for (std::int64_t rank = 0; rank < listed; ++rank) {
        draws.back().top_logprobs.push_back(entry_of(tops, slot * width + rank));
      }
    }
    return draws;
  };
}

}  // namespace wick
