#include "engine/slot_sampler.h"

#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "core/tensor_impl.h"
#include "ops/fused.h"

namespace wick {
namespace {

/// Below this, dividing by the temperature could overflow, and the draw is as good as greedy.
constexpr float kLeastTemperature = 1e-6F;

/// The same words, as f32.
Tensor as_f32(const Tensor& words) {
  TensorImpl view = TensorImpl::of(words);
  view.dtype = DType::f32;
  return TensorImpl::make(std::move(view));
}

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

}  // namespace

SlotSampler::SlotSampler(Tensor outputs, std::int64_t vocabulary) : outputs_(std::move(outputs)) {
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

SamplingRow SlotSampler::row_for(const Step::Row& row) {
  const Request& request = row.sequence->request;
  const Sampling& sampling = request.sampling;
  return {.slot = row.sequence->slot,
          .masked = request.constraint ? 1 : 0,
          .biased = request.logit_bias.empty() ? 0 : 1,
          .repeat_penalty = sampling.repeat_penalty,
          .presence_penalty = sampling.presence_penalty,
          .frequency_penalty = sampling.frequency_penalty,
          .temperature = sampling.temperature < kLeastTemperature ? 0 : sampling.temperature,
          .top_k = sampling.top_k,
          .top_p = sampling.top_p,
          .min_p = sampling.min_p,
          .seed_low = static_cast<unsigned>(request.seed),
          .seed_high = static_cast<unsigned>(request.seed >> 32),
          .draw = static_cast<unsigned>(row.draw()),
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

void SlotSampler::upload_biases(const Sequence& sequence) const {
  std::vector<float> biases(tables_.biases.size(1));
  for (const auto& [token, bias] : sequence.request.logit_bias) biases[token] = bias;
  upload_row(tables_.biases, sequence.slot, biases);
}

void SlotSampler::upload_tables(const Step& step) const {
  for (const Step::Row& row : step.rows) {
    if (!row.samples()) continue;
    const Sequence& sequence = *row.sequence;
    if (sequence.request.constraint) upload_row(tables_.masks, sequence.slot, sequence.mask);
    if (row.end > sequence.prefill_size) continue;  // The slot has had the others since it started.
    if (row_for(row).has_penalty()) upload_counts(sequence);
    if (!sequence.request.logit_bias.empty()) upload_biases(sequence);
  }
}

void SlotSampler::sample(const Tensor& logits, const Tensor& rows) const {
  SampleArgs args = tables_;
  args.logits = logits;
  args.rows = rows;
  wick::sample(args);
}

PendingDraws SlotSampler::download(const Step& step) const {
  struct Wanted {
    int slot;
    std::int64_t listed;
  };
  const std::int64_t width = likeliest_.size(2);
  std::vector<Wanted> rows;
  rows.reserve(step.rows.size());
  for (const Step::Row& row : step.rows) {
    const std::int64_t listed = row.samples() ? row.sequence->request.top_logprobs : 0;
    rows.push_back({row.sequence->slot, std::min(listed, width)});
  }
  const auto later = [](const Tensor& words) {
    return Backend::of(words).download_later(words.data(), byte_size(words));
  };
  const bool lists = std::ranges::any_of(rows, [](Wanted row) { return row.listed > 0; });
  return [rows = std::move(rows), width, outputs = later(outputs_),
          likeliest = lists ? later(likeliest_) : PendingDownload()] {
    const std::span<const std::byte> drawn = outputs();
    const std::span<const std::byte> tops = likeliest ? likeliest() : std::span<const std::byte>();
    std::vector<Draw> draws;
    for (const auto& [slot, listed] : rows) {
      const TokenLogprob entry = entry_of(drawn, slot);
      draws.push_back({entry.token, entry.logprob});
      for (std::int64_t rank = 0; rank < listed; ++rank) {
        draws.back().top_logprobs.push_back(entry_of(tops, slot * width + rank));
      }
    }
    return draws;
  };
}

}  // namespace wick
