#include "tasks/transcribe/speech_rules.h"

#include <limits>

#include "core/backend.h"
#include "core/tensor_impl.h"
#include "wick/ops.h"

namespace wick {

SpeechRules::SpeechRules(const SpeechTokens& tokens, std::int64_t slots, Device device)
    : tokens_(tokens),
      biases_(Tensor::empty({slots, tokens.vocabulary}, DType::f32, device)),
      choices_(slots) {}

void SpeechRules::prepare(const Step::Row& row) {
  const Sequence& sequence = *row.sequence;
  // Only timestamps depend on what was written, so without them a step may be queued ahead.
  const SpeechTokens::Choices choices =
      sequence.request.processor_looks_back
          ? tokens_.choices_after(std::span(sequence.tokens).subspan(sequence.prompt_size()))
          : SpeechTokens::Choices{.text = true, .end = true, .is_first = row.draw() == 0};
  if (choices == choices_[sequence.slot]) return;
  const Tensor bias = biases_.select(0, sequence.slot);
  Backend::of(bias).upload(tokens_.bias_for(choices).data(), bias.data(), byte_size(bias));
  choices_[sequence.slot] = choices;
}

void SpeechRules::apply(const Tensor& logits, const Tensor& slots) const {
  logits.add_(biases_.size(0) == 1 ? biases_ : index_select(biases_, 0, maximum(slots, 0)));
  // A timestamp comes next if all of them together are likelier than any other token.
  const Tensors kinds = split_with_sizes(
      logits, {tokens_.first_timestamp, tokens_.vocabulary - tokens_.first_timestamp}, 1);
  const Tensor is_time = gt(sum(exp(kinds[1] - amax(kinds[0], 1, true)), 1, true), 1);
  kinds[0].add_(where(is_time, -std::numeric_limits<float>::infinity(), 0));
}

}  // namespace wick
