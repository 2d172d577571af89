#include "core/arithmetic.h"
#include "core/backend.h"
#include "core/fail.h"
#include "ops/arguments.h"
#include "ops/fused.h"

namespace wick {

void sample(const SampleArgs& args) {
  Arguments check("sample");
  const auto check_written = [&](std::string_view name, const Tensor& tensor, DType dtype,
                                 const Shape& shape, std::string_view meaning) {
    check(name, tensor).dtype(dtype).shape(shape, meaning).contiguous().writable();
  };
  check_written("logits", args.logits, DType::f32, {kAnySize, kAnySize}, "[rows, vocabulary]");
  const std::int64_t rows = args.logits.size(0);
  const std::int64_t vocabulary = args.logits.size(1);
  if (vocabulary == 0) fail("sample: logits must have columns, but is {}", args.logits.shape());
  check("rows", args.rows)
      .dtype(DType::i32)
      .shape({rows, SamplingRow::kWords}, "[rows, words]")
      .contiguous();
  check_written("tokens", args.tokens, DType::i32, {kAnySize}, "[slots]");
  const std::int64_t slots = args.tokens.size(0);
  check_written("logprobs", args.logprobs, DType::f32, {slots}, "[slots]");
  check_written("counts", args.counts, DType::i32, {slots, vocabulary}, "[slots, vocabulary]");
  if (args.masks.defined()) {
    check("masks", args.masks)
        .dtype(DType::i32)
        .shape({slots, ceil_div(vocabulary, 32)}, "[slots, vocabulary / 32]")
        .contiguous();
  }
  if (args.biases.defined()) {
    check("biases", args.biases)
        .dtype(DType::f32)
        .shape({slots, vocabulary}, "[slots, vocabulary]")
        .contiguous();
  }
  if (args.top_tokens.defined() || args.top_logprobs.defined()) {
    check_written("top_tokens", args.top_tokens, DType::i32, {slots, kAnySize}, "[slots, n]");
    const Shape& listed = args.top_tokens.shape();
    check_written("top_logprobs", args.top_logprobs, DType::f32, listed, "[slots, n]");
    if (listed[1] > vocabulary) fail("sample: cannot list {} of {} tokens", listed[1], vocabulary);
  }
  if (rows > 0 && slots > 0 && !Backend::of(args.logits).sample(args))
    fail("sample: the device has no kernel");
}

}  // namespace wick
