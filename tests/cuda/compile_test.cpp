#include <algorithm>
#include <array>
#include <random>
#include <set>

#include "backends/cuda/backend.h"
#include "backends/cuda/parallel.h"
#include "core/environment.h"
#include "core/fail.h"
#include "cuda/require_nvrtc.h"
#include "ops/attention.h"
#include "ops/cases.h"
#include "ops/fused.h"
#include "ops/gradient_cases.h"
#include "support/files.h"
#include "wick/cuda_kernel.h"

// Compiles kernels for GPUs that need not be there, and reads what the compiler says of them.
namespace wick::cuda {
namespace {

/// What decides which attention kernel a call gets. Windows, sinks, GQA and the rest are arguments.
struct Variant {
  enum class Keys : std::uint8_t { fixed, packed, large_pages, small_pages };
  enum class Mask : std::uint8_t { none, boolean, added };

  DType dtype = DType::bf16;
  std::int64_t dim = 0;
  std::int64_t value_dim = dim;
  Keys keys = Keys::fixed;
  bool decode = false;
  bool causal = false;
  bool softcap = false;
  bool alibi = false;
  Mask mask = Mask::none;
  bool backward = false;
};

void launch(const Variant& variant, Device device) {
  constexpr std::int64_t kHeads = 4;
  // Whole pairs of tiles, and enough of them for an FP8 V to be transposed beforehand.
  constexpr std::int64_t kKeys = 4608;
  const auto empty = [&](const Shape& shape, DType dtype) {
    return Tensor::empty(shape, dtype, device);
  };
  const auto like = [&](const Tensor& x) { return empty(x.shape(), x.dtype()); };
  Tensor lse;
  AttentionOptions options{
      .causal = variant.causal, .softcap = variant.softcap ? 30.0F : 0, .log_sum_exp = &lse};
  if (variant.alibi) options.alibi_slopes = empty({kHeads}, DType::f32);
  if (variant.mask != Variant::Mask::none) {
    options.mask =
        empty({kKeys}, variant.mask == Variant::Mask::boolean ? DType::boolean : DType::f32);
  }
  Tensor k = empty({1, kKeys, kHeads, variant.dim}, variant.dtype);
  Tensor v = empty({1, kKeys, kHeads, variant.value_dim}, variant.dtype);
  if (variant.keys == Variant::Keys::packed) {
    options.key_offsets = empty({2}, DType::i32);
    k = k.squeeze(0);
    v = v.squeeze(0);
  } else if (variant.keys != Variant::Keys::fixed) {
    const std::int64_t page = variant.keys == Variant::Keys::large_pages ? 64 : 4;
    options.block_table = empty({1, kKeys / page}, DType::i32);
    options.key_lengths = empty({1}, DType::i32);
    k = k.view({-1, page, kHeads, variant.dim});
    v = v.view({-1, page, kHeads, variant.value_dim});
  }
  const Tensor q = empty({1, variant.decode ? 1 : kKeys, kHeads, variant.dim}, variant.dtype);
  const Tensor out = attention(q, k, v, options);
  if (variant.backward) {
    run_attention(checked_attention_backward(q, k, v, options, {out, lse},
                                             {like(out), like(q), like(k), like(v)}));
  }
}

/// Few variants in which any two features still meet with all their values, found greedily.
std::vector<Variant> pairwise_cover() {
  constexpr std::array kDTypes = {DType::f16, DType::bf16, DType::f8_e4m3};
  constexpr std::array<std::array<int, 2>, 6> kDims = {
      {{40, 40}, {64, 64}, {128, 128}, {192, 128}, {256, 256}, {64, 512}}};
  constexpr std::array<unsigned, 7> kValues = {kDTypes.size(), kDims.size(), 4, 2, 2, 2, 3};
  using Choice = std::array<unsigned, kValues.size()>;
  using Pairs = std::set<std::array<unsigned, 4>>;

  Pairs covered;
  const auto new_pairs = [&](const Choice& choice) {
    Pairs pairs;
    for (unsigned a = 0; a < choice.size(); ++a) {
      for (unsigned b = 0; b < a; ++b) {
        if (const std::array pair{a, choice[a], b, choice[b]}; !covered.contains(pair))
          pairs.insert(pair);
      }
    }
    return pairs;
  };
  std::size_t all_pairs = 0;
  for (unsigned a = 0; a < kValues.size(); ++a) {
    for (unsigned b = 0; b < a; ++b) all_pairs += kValues[a] * kValues[b];
  }

  std::mt19937 random(1);
  std::vector<Variant> cover;
  while (covered.size() < all_pairs) {
    std::vector<Choice> candidates(100);
    for (Choice& candidate : candidates) {
      std::ranges::transform(kValues, candidate.begin(),
                             [&](unsigned count) { return random() % count; });
    }
    const Choice best =
        std::ranges::max(candidates, {}, [&](const Choice& c) { return new_pairs(c).size(); });
    covered.merge(new_pairs(best));
    const auto [dtype, dims, keys, decode, softcap, alibi, mask] = best;
    cover.push_back(
        {.dtype = kDTypes[dtype],
         .dim = kDims[dims][0],
         .value_dim = kDims[dims][1],
         .keys = Variant::Keys(keys),
         .decode = decode != 0,
         .softcap = softcap != 0,
         .alibi = alibi != 0,
         .mask = Variant::Mask(mask),
         .backward = keys < 2 && kDTypes[dtype] != DType::f8_e4m3 && kDims[dims][1] <= 256});
  }
  return cover;
}

/// A dry-run device of its own for each test, so that it holds only that test's kernels.
void decode_with_norms_across_heads(Device device) {
  const auto empty = [&](const Shape& shape, DType dtype = DType::bf16) {
    return Tensor::empty(shape, dtype, device);
  };
  const Tensor heads = empty({1, 16, 128});
  const Tensor one = empty({1}, DType::i32);
  const fast::HeadNorms norms{{empty({heads.numel()})}, {empty({heads.numel()})}};
  fast::decode_attention(heads, heads, heads, one, {empty({64}, DType::f32)},
                         {empty({8, 64, 16, 128}), empty({8, 64, 16, 128}), one}, &norms,
                         {one, empty({1, 8}, DType::i32)});
}

class Compile : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { REQUIRE_NVRTC(); }

  /// Compiles what `work` launches, and then checks the launches.
  void compile(const std::function<void(Device)>& work) {
    backend_.prepare([&] { work(backend_.device()); });
    work(backend_.device());
    for (const auto& [type, entry] : kernels()) {
      ASSERT_TRUE(entry.image) << entry.failure;
      // ptxas says this, and still succeeds, when it serializes wgmma or ignores setmaxnreg.
      EXPECT_THAT(entry.image->log, ::testing::Not(::testing::HasSubstr("(C75"))) << type;
    }
  }

  void compile(const std::vector<Variant>& variants) {
    compile([&](Device device) {
      for (const Variant& variant : variants) launch(variant, device);
    });
  }

  Device device() { return backend_.device(); }

  const std::map<std::string, KernelSet::Entry>& kernels() {
    return backend_.context()->kernels().entries();
  }

 private:
  CudaBackend backend_{"dry-run", make_dry_run_gpu(Target::parse(GetParam()))};
};

bool tests_all_platforms() { return env_flag("WICK_TEST_ALL_PLATFORMS"); }

TEST_P(Compile, PairwiseCoverOfAttention) { compile(pairwise_cover()); }

TEST_P(Compile, BenchmarkedAttentionSpillsNothing) {
  if (GetParam() != "sm_80" && GetParam() != "sm_90a") GTEST_SKIP() << "not benchmarked";
  using enum Variant::Keys;
  std::vector<Variant> variants = {{.dim = 128, .keys = large_pages, .decode = true}};
  for (const int dim : {64, 128, 256}) {
    variants.push_back({.dim = dim, .backward = GetParam() == "sm_90a"});
    variants.push_back({.dim = dim, .causal = true});
    if (GetParam() != "sm_90a") continue;
    variants.push_back({.dim = dim, .keys = packed, .causal = true});
    variants.push_back({.dim = dim, .keys = large_pages, .causal = true});
    if (dim == 64) continue;
    variants.push_back({.dtype = DType::f8_e4m3, .dim = dim});
    variants.push_back({.dtype = DType::f8_e4m3, .dim = dim, .causal = true});
  }
  compile(variants);
  compile(decode_with_norms_across_heads);
  EXPECT_THAT(kernels(), ::testing::Contains(::testing::Key(::testing::HasSubstr("across_heads"))));
  for (const auto& [type, entry] : kernels()) EXPECT_EQ(entry.image->spilled_bytes(), 0) << type;
}

TEST_P(Compile, AnEncodersActivatedProductSpillsNothing) {
  compile([](Device device) {
    const auto empty = [&](const Shape& shape) { return Tensor::empty(shape, DType::f16, device); };
    const Tensor weight = empty({3072, 768});
    fast::linear(empty({32768, 768}), {&weight, 1},
                 {.bias = empty({3072}), .activation = Activation::gelu});
  });
  for (const auto& [type, entry] : kernels()) {
    EXPECT_EQ(type.find("ActivatedGemm") != std::string::npos, GetParam() == "sm_90a") << type;
    EXPECT_EQ(entry.image->spilled_bytes(), 0) << type;
  }
}

TEST_P(Compile, VariantsThatCrashedPtxasElsewhere) {
  using enum Variant::Keys;
  compile({{.dim = 64, .value_dim = 512, .keys = large_pages, .softcap = true},
           {.dim = 64, .value_dim = 512, .keys = large_pages, .decode = true, .softcap = true},
           {.dtype = DType::f8_e4m3,
            .dim = 128,
            .keys = large_pages,
            .decode = true,
            .softcap = true}});
}

TEST_P(Compile, EveryOp) {
  if (GetParam() != "sm_75" && !tests_all_platforms())
    GTEST_SKIP() << "scripts/check-platforms does this";
  compile([](Device device) { EXPECT_EQ(test::launch_op_table(device), ""); });
}

TEST_P(Compile, Training) {
  if (GetParam() != "sm_90a" && !tests_all_platforms())
    GTEST_SKIP() << "scripts/check-platforms does this";
  compile([](Device device) {
    test::launch_gradient_cases(device, DType::bf16);
    if (tests_all_platforms()) test::launch_gradient_cases(device, DType::f64);
  });
}

TEST_P(Compile, AUsersKernelIsCheckedAgainstItsArguments) {
  const CudaKernel kernel("mine",
                          "\nvoid run(const f16* x, float* y, long long n) { y[n] = widen(*x); }");
  compile([&](Device device) {
    kernel({}, {Tensor::empty({1}, DType::f16, device)}, {Tensor::empty({1}, DType::f32, device)},
           {0});
  });
  const Tensor floats = Tensor::empty({1}, DType::f32, device());
  EXPECT_ERROR(kernel({}, {floats}, {floats}, {0}), "the call of mine(1): error");
  EXPECT_ERROR(CudaKernel("mine", "\nvoid run(float*) { oops; }")({}, {}, {floats}),
               "mine(2): error");
}

TEST_P(Compile, EveryFusedAndAttentionCase) {
  if (!tests_all_platforms()) GTEST_SKIP() << "scripts/check-platforms does this";
  compile([](Device device) {
    EXPECT_EQ(test::launch_fused_cases(device), "");
    EXPECT_EQ(test::launch_quantized_cases(device), "");
    EXPECT_EQ(test::launch_attention_variants(device), "");
    EXPECT_EQ(test::launch_attention_backward_variants(device), "");
  });
}

/// Of the kernels that all cases launch, few in which each template still meets all its types.
std::vector<CompileJob> cover_of_templates(const Target& target) {
  CudaBackend backend("dry-run", make_dry_run_gpu(target));
  backend.context()->kernels().use_compiler([](const CompileJob&) { return KernelImage{"none"}; },
                                            1);
  backend.prepare([device = backend.device()] {
    EXPECT_EQ(test::launch_op_table(device) + test::launch_fused_cases(device) +
                  test::launch_quantized_cases(device) + test::launch_attention_variants(device) +
                  test::launch_attention_backward_variants(device),
              "");
    test::launch_gradient_cases(device, DType::bf16);
  });
  std::set<std::string> covered;
  std::vector<CompileJob> cover;
  for (const auto& [type, entry] : backend.context()->kernels().entries()) {
    const std::size_t before = covered.size();
    const std::string name = type.substr(0, type.find('<'));
    covered.insert(name);
    for (const char* element : {"<f16", "<bf16", "e4m3"}) {
      if (type.find(element) != std::string::npos) covered.insert(name + element);
    }
    if (covered.size() > before) cover.push_back(entry.job);
  }
  return cover;
}

TEST_P(Compile, EveryTemplate) {
  if (!tests_all_platforms()) GTEST_SKIP() << "scripts/check-platforms does this";
  const std::vector<CompileJob> jobs = cover_of_templates(Target::parse(GetParam()));
  EXPECT_GT(jobs.size(), 50);
  run_in_parallel(std::ssize(jobs), 16, [&](std::int64_t i) {
    EXPECT_THAT(cuda::compile(jobs[i]).code, ::testing::StartsWith("\177ELF")) << jobs[i].name;
  });
}

std::vector<std::string> architectures() {
  if (!tests_all_platforms()) return {"sm_75", "sm_80", "sm_90a"};
  std::vector<std::string> names;
  for (const int capability : known_capabilities()) {
    if (capability >= 75) names.push_back(Target::of(capability).name());
  }
  return names;
}

INSTANTIATE_TEST_SUITE_P(, Compile, ::testing::ValuesIn(architectures()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace wick::cuda
