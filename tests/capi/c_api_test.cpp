#include "wick/c_api.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstddef>
#include <limits>
#include <thread>

#include "core/fail.h"
#include "support/devices.h"
#include "wick/attention.h"
#include "wick/ops.h"
#include "wick/random.h"

// tests/reference/test_attention.py compares the values with PyTorch's, feature by feature.
namespace wick::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Programs that were built against the header rely on these for good.
static_assert(sizeof(void*) != 8 || sizeof(wick_tensor) == 40);
static_assert(sizeof(void*) != 8 || offsetof(wick_attention_options, block_table) == 112);

/// Keeps the tensor alive, and may be changed to describe it wrongly.
struct Described : wick_tensor {
  Described(Tensor x, std::int32_t code = WICK_F32)
      : wick_tensor{x.data(),
                    code,
                    x.dim(),
                    x.shape().begin(),
                    x.strides().begin(),
                    x.device().is_cpu() ? WICK_CPU : WICK_CUDA,
                    0},
        tensor(std::move(x)) {}

  void restride(const Shape& values) {
    own_strides = values;
    strides = own_strides.begin();
  }

  Tensor tensor;
  Shape own_strides;
};

/// Valid arguments for both passes.
struct Call {
  explicit Call(Device on = Device::cpu()) : device(on) {
    wick_attention_options_init(&options, sizeof(options));
  }

  wick_status forward() const {
    return wick_attention(&q, &k, &v, &options, &out, &totals, nullptr);
  }
  wick_status backward() const {
    return wick_attention_backward(&q, &k, &v, &options, &out, &totals, &grad_out, &grad_q, &grad_k,
                                   &grad_v, nullptr);
  }

  Tensor random(std::uint64_t seed) const { return randn({2, 3, 4, 8}, seed, DType::f32, device); }
  Tensor sevens(const Shape& shape = {2, 3, 4, 8}) const {
    return full(shape, 7, DType::f32, device);
  }

  /// Claims that the tensors are f16, on a GPU that no machine has.
  void move_to_missing_gpu() {
    for (Described* x : {&q, &k, &v, &out, &totals, &grad_out, &grad_q, &grad_k, &grad_v}) {
      x->device_type = WICK_CUDA;
      x->device_index = 1000;
      if (x != &totals) x->dtype = WICK_F16;
    }
  }

  Device device;
  Described q = random(1), k = random(2), v = random(3), grad_out = random(4);
  Described out = sevens(), totals = sevens({2, 4, 3});
  Described grad_q = sevens(), grad_k = sevens(), grad_v = sevens();
  wick_attention_options options{};
};

class CApi : public DeviceTest {};

TEST_P(CApi, GivesWhatTheOpGivesIntoAStridedOutput) {
  Call call(device());
  call.out = call.sevens({2, 4, 3, 8}).transpose(1, 2);
  call.options.causal = 1;
  call.options.scale = 0.5F;
  device().synchronize();
  ASSERT_EQ(call.forward(), WICK_OK) << wick_last_error();
  device().synchronize();
  Tensor totals;
  const Tensor out = attention(call.q.tensor, call.k.tensor, call.v.tensor,
                               {.scale = 0.5F, .causal = true, .log_sum_exp = &totals});
  EXPECT_EQ(call.out.tensor.to_vector<float>(), out.to_vector<float>());
  EXPECT_EQ(call.totals.tensor.to_vector<float>(), totals.to_vector<float>());
}

ON_EVERY_DEVICE(CApi);

TEST(CCall, NeedsNoOptionsStridesOrLogSumExp) {
  Call call;
  call.q.strides = call.out.strides = nullptr;
  ASSERT_EQ(wick_attention(&call.q, &call.k, &call.v, nullptr, &call.out, nullptr, nullptr),
            WICK_OK);
  EXPECT_EQ(call.out.tensor.to_vector<float>(),
            attention(call.q.tensor, call.k.tensor, call.v.tensor).to_vector<float>());
}

TEST(CCall, WritesZerosWhenThereAreNoKeys) {
  Call call;
  call.out = call.sevens({2, 4, 3, 8}).transpose(1, 2);
  for (Described* x : {&call.k, &call.v, &call.grad_k, &call.grad_v}) {
    *x = Tensor::empty({2, 0, 4, 8});
    x->data = nullptr;
  }
  ASSERT_EQ(call.forward(), WICK_OK) << wick_last_error();
  ASSERT_EQ(call.backward(), WICK_OK) << wick_last_error();
  EXPECT_THAT(call.out.tensor.to_vector<float>(), Each(0));
  EXPECT_THAT(call.totals.tensor.to_vector<float>(), Each(-std::numeric_limits<float>::infinity()));
  EXPECT_THAT(call.grad_q.tensor.to_vector<float>(), Each(0));
}

TEST(CCall, WritesGradientsIntoSlicesOfOneBuffer) {
  Call apart;
  Call together;
  const Tensor buffer = Tensor::empty({2, 3, 3, 4, 8});
  together.grad_q = buffer.select(2, 0);
  together.grad_k = buffer.select(2, 1);
  together.grad_v = buffer.select(2, 2);
  for (const Call* call : {&apart, &together}) {
    ASSERT_EQ(call->forward(), WICK_OK);
    ASSERT_EQ(call->backward(), WICK_OK) << wick_last_error();
  }
  EXPECT_EQ(together.grad_k.tensor.to_vector<float>(), apart.grad_k.tensor.to_vector<float>());
}

TEST(CCall, TakesOptionsFromALaterHeaderUnlessTheyUseItsFields) {
  const Call call;
  struct {
    wick_attention_options options;
    std::int64_t added;
  } later{.added = 1};
  const auto run = [&] {
    return wick_attention(&call.q, &call.k, &call.v, &later.options, &call.out, nullptr, nullptr);
  };
  ASSERT_EQ(wick_attention_options_init(&later.options, sizeof(later)), WICK_OK);
  EXPECT_EQ(run(), WICK_OK);
  later.added = 1;
  EXPECT_EQ(run(), WICK_INVALID_ARGUMENT);
  EXPECT_THAT(wick_last_error(), HasSubstr("a field that this version of wick does not have"));
  EXPECT_EQ(wick_attention_options_init(nullptr, sizeof(later)), WICK_INVALID_ARGUMENT);
  EXPECT_EQ(wick_attention_options_init(&later.options, 8), WICK_INVALID_ARGUMENT);
}

TEST(CCall, TellsItsFailuresApart) {
  Call call;
  const Described lengths(full({2}, 4, DType::i32), WICK_I32);
  call.options.key_lengths = &lengths;
  EXPECT_EQ(call.forward(), WICK_FAILED);
  EXPECT_THAT(wick_last_error(), HasSubstr("key_lengths gives 4 keys"));
  call.options.key_lengths = nullptr;
  call.move_to_missing_gpu();
  EXPECT_EQ(call.forward(), WICK_NO_DEVICE);
}

TEST(CCall, KeepsAnErrorForEachThread) {
  EXPECT_EQ(wick_attention_options_init(nullptr, 0), WICK_INVALID_ARGUMENT);
  std::thread([] {
    EXPECT_STREQ(wick_last_error(), "");
    wick_attention(nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
    EXPECT_STREQ(wick_last_error(), "attention: q must point to a tensor, but is null");
  }).join();
  EXPECT_THAT(wick_last_error(), HasSubstr("options must not be null"));
}

TEST(CCall, PassesWarningsOn) {
  std::vector<std::string> seen;
  wick_set_warning_handler(
      [](const char* text, void* list) { static_cast<decltype(seen)*>(list)->emplace_back(text); },
      &seen);
  warn("one");
  wick_set_warning_handler(nullptr, nullptr);
  warn("two");
  EXPECT_THAT(seen, ElementsAre("one"));
}

/// Spoils a valid call, which then has to be refused with `message` and leave its outputs alone.
#define EXPECT_REFUSED(pass, spoil, message)                                    \
  do {                                                                          \
    Call call;                                                                  \
    const Tensor outputs[] = {call.out.tensor, call.grad_q.tensor};             \
    spoil;                                                                      \
    EXPECT_EQ(call.pass(), WICK_INVALID_ARGUMENT);                              \
    EXPECT_THAT(wick_last_error(), HasSubstr(message));                         \
    for (const Tensor& x : outputs) EXPECT_THAT(x.to_vector<float>(), Each(7)); \
  } while (false)

TEST(CRefusal, OfDescriptors) {
  constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();
  const Shape negative = {2, -3, 4, 8};
  const Shape huge = {kHuge, kHuge, 4, 8};
  EXPECT_REFUSED(forward, call.k.data = nullptr, "attention: k must have data");
  EXPECT_REFUSED(forward, call.v.shape = nullptr, "v must have a shape");
  EXPECT_REFUSED(forward, call.q.rank = -1, "q must have a rank from 0 to 8, but has -1");
  EXPECT_REFUSED(forward, call.q.rank = 0, "q must be [batch, queries, heads, dim]");
  EXPECT_REFUSED(forward, call.q.dtype = 0, "q must have a dtype");
  EXPECT_REFUSED(forward, call.out.dtype = 7, "out must have a dtype");
  EXPECT_REFUSED(forward, call.k.shape = negative.begin(), "k must have sizes of 0 or more");
  EXPECT_REFUSED(forward, call.k.shape = huge.begin(), "k must have sizes of 0 or more that fit");
  EXPECT_REFUSED(forward, call.k.restride({kHuge, 32, 8, 1}), "k must have strides of 0 or more");
  EXPECT_REFUSED(forward, call.q.device_type = 0, "q must be on WICK_CPU with index 0, or");
  EXPECT_REFUSED(forward, call.v.device_type = WICK_CUDA,
                 "v must be on cpu like q, but is on cuda:0");
  EXPECT_REFUSED(forward, call.options = {}, "options must be set up by");
}

TEST(CRefusal, OfShapesAndDtypes) {
  const Described table(zeros({2, 1}, DType::i32), WICK_I32);
  EXPECT_REFUSED(forward, call.k.dtype = WICK_F16, "k must be f32, but is f16");
  EXPECT_REFUSED(forward, call.out.dtype = WICK_BF16, "out must be f32, but is bf16");
  EXPECT_REFUSED(forward, call.out = zeros({2, 3, 4, 4}), "out must be q's shape, with v's dim");
  EXPECT_REFUSED(forward, call.totals = zeros({2, 3, 4}), "log_sum_exp must be [batch, heads,");
  EXPECT_REFUSED(forward, call.options.sinks = &table, "sinks must be f32, but is i32");
  EXPECT_REFUSED(forward, call.options.window_left = -2, "window_left must be -1");
  EXPECT_REFUSED(backward, call.grad_out = zeros({2, 3, 4}),
                 "attention_backward: grad_out must be");
  EXPECT_REFUSED(backward, call.grad_v = zeros({2, 3, 1, 8}), "grad_v must be its input's shape");
  EXPECT_REFUSED(backward, call.grad_k.dtype = WICK_F16, "grad_k must be f32");
  EXPECT_REFUSED(backward, call.options.block_table = &table, "block_table must be left out");
  EXPECT_REFUSED(backward, call.q.dtype = WICK_F8_E4M3, "q must be converted to f32, f16 or bf16");
  EXPECT_REFUSED(backward, call.v = zeros({2, 3, 4, 264}), "v must have a dim of at most 256");
}

TEST(CRefusal, OfLayouts) {
  const Described stepped(zeros({8}).slice(0, 0, 8, 2));
  EXPECT_REFUSED(forward, call.q = zeros({2, 3, 8, 4}).transpose(2, 3),
                 "q must have a last stride of 1");
  EXPECT_REFUSED(forward, call.options.sinks = &stepped, "sinks must be contiguous");
  EXPECT_REFUSED(forward, call.totals.restride({12, 1, 4}), "log_sum_exp must be contiguous");
  EXPECT_REFUSED(forward, call.k.data = static_cast<char*>(call.k.data) + 2,
                 "k must be aligned to 4 bytes");
  EXPECT_REFUSED(forward, call.out.restride({96, -32, 8, 1}), "out must have strides of 0 or more");
  EXPECT_REFUSED(forward, call.out.restride({96, 0, 8, 1}), "out must not overlap itself");
  EXPECT_REFUSED(forward, call.out.restride({96, 8, 8, 1}), "out must not overlap itself");
  EXPECT_REFUSED(forward, call.out.restride({96, 31, 8, 1}), "out must not overlap itself");
  EXPECT_REFUSED(forward, call.out.data = call.q.data,
                 "out must have memory of its own, but overlaps q");
  EXPECT_REFUSED(backward, call.grad_v.data = static_cast<float*>(call.grad_k.data) + 8,
                 "grad_v must have memory of its own, but overlaps grad_k");
}

TEST(CRefusal, OfRowsThatAGpuCannotLoadWhole) {
  EXPECT_REFUSED(forward,
                 (call.move_to_missing_gpu(), call.v.data = static_cast<char*>(call.v.data) + 8),
                 "v must be aligned to 16 bytes, but is off by 8");
  EXPECT_REFUSED(backward, (call.move_to_missing_gpu(), call.grad_q.restride({144, 48, 12, 1})),
                 "grad_q must have rows that start on 16 bytes");
}

}  // namespace
}  // namespace wick::test
