#include <gmock/gmock.h>

#include <array>

#include "core/backend.h"
#include "ops/fused.h"
#include "ops/sampling_cases.h"
#include "support/devices.h"
#include "support/files.h"
#include "wick/random.h"

namespace wick::test {
namespace {

using ::testing::Each;

/// A one-layer decoder that feeds itself: all that changes from step to step is on the device.
class TinyDecoder {
 public:
  TinyDecoder(Device device, DType dtype, std::int64_t batch)
      : device_(device), dtype_(dtype), batch_(batch) {
    std::vector<SamplingRow> rows(batch);
    for (int slot = 0; slot < batch; ++slot)
      rows[slot] = {.slot = slot, .repeat_penalty = 1.5F, .temperature = 0.8F, .top_k = 20};
    sampling_ = {.rows = sampling_rows(rows, device),
                 .counts = zeros({batch, kVocabulary}, DType::i32, device),
                 .tokens = counting(batch),
                 .logprobs = zeros({batch}, DType::f32, device)};
  }

  void step() const {
    const Tensor x = fast::embedding(table_, sampling_.tokens, dtype_);
    const Tensor qkv = fast::linear(x, {&qkv_, 1}, {.norm = &norm_}).view({batch_, 3, 1, kWidth});
    const CacheWrite cache{keys_, values_, counting(batch_) * kPageSize + positions_};
    const Tensor q = fast::rotate_and_cache(qkv.select(1, 0), qkv.select(1, 1), qkv.select(1, 2),
                                            positions_, rotation_, cache);
    const Tensor attended = attention(q, keys_, values_,
                                      {.causal = true,
                                       .query_offsets = counting(batch_ + 1),
                                       .max_queries = 1,
                                       .key_lengths = positions_ + 1,
                                       .block_table = counting(batch_).unsqueeze(1)});
    const Tensor h = fast::linear(attended.squeeze(1), gate_and_up_,
                                  {.activation = Activation::silu, .gated = true, .residual = x});
    SampleArgs args = sampling_;
    args.logits = fast::linear(h, {&table_, 1}, {.norm = &norm_, .f32_output = true});
    sample(args);
    positions_.copy_(positions_ + 1);
  }

  void feed(std::int32_t token) const { sampling_.tokens.copy_(full({batch_}, token, DType::i32)); }
  std::vector<float> results() const {
    return cat({sampling_.tokens, sampling_.logprobs}).to_vector<float>();
  }

 private:
  static constexpr std::int64_t kVocabulary = 304;
  static constexpr std::int64_t kWidth = 64;
  static constexpr std::int64_t kPageSize = 16;

  Tensor counting(std::int64_t count) const { return arange(count, DType::i32, device_); }
  Tensor weight(std::int64_t rows, std::uint64_t seed) const {
    return randn({rows, kWidth}, seed, dtype_, device_) * 0.2;
  }

  Device device_;
  DType dtype_;
  std::int64_t batch_;
  Tensor table_ = weight(kVocabulary, 1);
  Tensor qkv_ = weight(3 * kWidth, 2);
  std::array<Tensor, 2> gate_and_up_ = {weight(kWidth, 3), weight(kWidth, 4)};
  Norm norm_{.weight = ones({kWidth}, dtype_, device_), .eps = 1e-5F};
  Rotation rotation_{exp(-counting(kWidth / 2))};
  Tensor keys_ = zeros({batch_, kPageSize, 1, kWidth}, dtype_, device_);
  Tensor values_ = zeros(keys_.shape(), dtype_, device_);
  Tensor positions_ = zeros({batch_}, DType::i32, device_);
  SampleArgs sampling_;
};

class Capture : public DeviceTest {
 protected:
  std::function<void()> capture(std::function<void()> step) const {
    return Backend::of(device()).capture(std::move(step));
  }
};

TEST_P(Capture, RecordsWithoutRunning) {
  const Tensor count = zeros({3}, DType::i32, device());
  const auto replay = capture([&] { count.copy_(count + 1); });
  EXPECT_THAT(count.to_vector<std::int32_t>(), Each(0));
  for (int i = 0; i < 5; ++i) replay();
  EXPECT_THAT(count.to_vector<std::int32_t>(), Each(5));
}

TEST_P(Capture, ReplayEqualsEagerAsTheInputsChange) {
  const Tensor x = Tensor::empty({33, 40}, DType::f32, device());
  const auto compute = [&] {
    const Tensor scores = softmax(matmul(x, x.transpose(0, 1)) / 8, 0);
    const Tensor picked =
        index_select(layer_norm(x, x.select(0, 0)), 0, argmax(x.narrow(1, 0, 33), 1));
    return cat({where(gt(scores, mean(scores, 1, true)), scores, 1 - scores), gelu(picked)}, 1);
  };
  const Tensor out = Tensor::empty({33, 73}, DType::f32, device());
  const auto replay = capture([&] { out.copy_(compute()); });
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    x.copy_(randn(x.shape(), seed));
    replay();
    EXPECT_TRUE(out.to_vector<float>() == compute().to_vector<float>()) << "input " << seed;
  }
}

TEST_P(Capture, ADecoderStepReplaysBitForBit) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const std::int64_t batch : {1, 3, 20}) {
      const TinyDecoder eager(device(), dtype, batch);
      const TinyDecoder recorded(device(), dtype, batch);
      const auto replay = capture([&] { recorded.step(); });
      for (int step = 0; step < 8; ++step) {
        if (step == 4) {
          eager.feed(77);
          recorded.feed(77);
        }
        eager.step();
        replay();
        if (recorded.results() == eager.results()) continue;
        EXPECT_EQ(recorded.results(), eager.results())
            << to_string(dtype) << ", batch " << batch << ", step " << step;
        break;
      }
    }
  }
}

TEST_P(Capture, ReplayLeavesLaterTensorsAlone) {
  const Tensor out = zeros({1000}, DType::f32, device());
  const auto replay = capture([&] { out.copy_((out + 1) * 2); });
  // These would be given the step's temporaries, if the recording had let go of them.
  std::vector<Tensor> later(8);
  for (Tensor& tensor : later) tensor = full({1000}, 7, DType::f32, device());
  replay();
  EXPECT_THAT(out.to_vector<float>(), Each(2));
  EXPECT_THAT(cat(later).to_vector<float>(), Each(7));
}

TEST_P(Capture, AStepThatThrowsLeavesTheDeviceUsable) {
  const Tensor x = ones({2, 3}, DType::f32, device());
  EXPECT_ERROR(capture([&] { matmul(x + 1, x); })(), "matmul: cannot multiply");
  capture([&] { x.copy_(x * 3); })();
  EXPECT_THAT(x.to_vector<float>(), Each(3));
}

ON_EVERY_DEVICE(Capture);

}  // namespace
}  // namespace wick::test
