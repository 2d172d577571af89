#include "tasks/transcribe/token_writer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/interrupt.h"
#include "core/tensor_impl.h"

namespace wick {

TokenWriter::TokenWriter(whisper::TextDecoder decoder, const whisper::Config& config,
                         const SpeechTokens& tokens, Device device)
    : decoder_(std::move(decoder)),
      tokens_(tokens),
      context_(config.context),
      device_(device),
      cache_(decoder_.cache_shape(), std::array{ceil_div(context_, kPageSize)}, 1, device),
      pages_(arange(ceil_div(context_, kPageSize), DType::i32, device).unsqueeze(0)),
      words_(zeros({sizeof(StepWords) / sizeof(std::int32_t)}, DType::i32, device)),
      drawn_(zeros({2}, DType::i32, device)),
      sampler_(drawn_, config.vocabulary),
      bias_(Tensor::from(tokens.bias_for({}), {config.vocabulary}, device)) {
  Backend& backend = Backend::of(device);
  backend.prepare([&] {
    // Between them, prompts of these sizes need every kernel.
    for (const std::int64_t size : {std::int64_t{1}, std::int64_t{3}, std::int64_t{5}, context_}) {
      probabilities_after(zeros({size}, DType::i32, device), 0);
    }
    run_step();
  });
  step_ = backend.capture([this] { run_step(); });
}

Batch TokenWriter::batch_of(Tensor ids, Tensor positions, Tensor length) const {
  const std::int64_t count = ids.numel();
  // The pages are in order, so a token's position is its row in the cache.
  return {.kind = Batch::Kind::prefill,
          .ids = std::move(ids),
          .positions = positions,
          .query_offsets = arange(0, count + 1, count, DType::i32, device_),
          .max_queries = count,
          .cache = &cache_,
          .paging = {{std::move(positions), pages_, std::move(length)}}};
}

Tensor TokenWriter::probabilities_after(const Tensor& ids, std::int64_t row) const {
  const std::int64_t count = ids.numel();
  const Batch batch =
      batch_of(ids, arange(count, DType::i32, device_), full({1}, count, DType::i32, device_));
  return softmax(decoder_.logits(decoder_.forward(batch).narrow(0, row, 1)), -1);
}

std::vector<float> TokenWriter::read(const std::vector<TokenId>& tokens, std::int64_t row) const {
  return probabilities_after(Tensor::from(tokens, {std::ssize(tokens)}, device_), row)
      .to_vector<float>();
}

void TokenWriter::run_step() const {
  const Tensors words = split_with_sizes(words_, {1, 1, 1, SamplingRow::kWords});
  Batch batch = batch_of(words[0], words[1], words[2]);
  batch.kind = Batch::Kind::decode;
  const Tensor logits = decoder_.logits(decoder_.forward(batch)) + bias_;
  // A timestamp comes next if all of them together are likelier than any other token.
  const Tensors kinds = split_with_sizes(
      logits, {tokens_.first_timestamp, tokens_.vocabulary - tokens_.first_timestamp}, 1);
  const Tensor is_time = gt(sum(exp(kinds[1] - amax(kinds[0]))), 1);
  kinds[0].add_(where(is_time, -std::numeric_limits<float>::infinity(), 0));
  sampler_.sample(logits, words[3].unsqueeze(0));
}

TokenWriter::Draft TokenWriter::write(std::span<const TokenId> prompt, bool timestamps,
                                      float temperature, std::uint64_t seed) {
  constexpr float kLeastTemperature = 1e-6F;
  Backend& backend = Backend::of(device_);
  const auto length = static_cast<std::int32_t>(prompt.size());
  StepWords step{.token = prompt.back(),
                 .position = length - 1,
                 .length = length,
                 .sampling = {.slot = 0,
                              .temperature = temperature < kLeastTemperature ? 0 : temperature,
                              .seed_low = static_cast<unsigned>(seed),
                              .seed_high = static_cast<unsigned>(seed >> 32)}};
  Draft draft{.temperature = temperature};
  double total = 0;
  double first_use_total = 0;
  int first_uses = 0;
  for (; step.length < context_ && !draft.has_ended;
       ++step.position, ++step.length, ++step.sampling.draw) {
    poll_interrupt();
    if (const auto choices = tokens_.choices_after(draft.tokens, timestamps); choices != choices_) {
      backend.upload(tokens_.bias_for(choices).data(), bias_.data(), byte_size(bias_));
      choices_ = choices;
    }
    backend.upload(&step, words_.data(), sizeof(step));
    step_();
    TokenLogprob drawn;
    backend.download(drawn_.data(), &drawn, sizeof(drawn));
    if (!std::isfinite(drawn.logprob)) {
      fail("transcribe: the model's output is not finite; its weights may be damaged, or need f32");
    }
    total += drawn.logprob;
    if (drawn.token < tokens_.end && std::ranges::count(draft.tokens, drawn.token) == 0) {
      first_use_total += drawn.logprob;
      ++first_uses;
    }
    step.token = drawn.token;
    draft.has_ended = drawn.token == tokens_.end;
    if (!draft.has_ended) draft.tokens.push_back(drawn.token);
  }
  draft.avg_logprob = static_cast<float>(total / std::max(step.sampling.draw, 1U));
  draft.first_use_logprob = static_cast<float>(first_use_total / std::max(first_uses, 1));
  return draft;
}

}  // namespace wick
