// Times the compilation of attention variants, plain and with every feature, one at a time.
// The peak RSS is that of one compiler only on one core, or with a full kernel cache.
//
//   compile_attention [ARCHITECTURE]

#include <fmt/format.h>
#include <sys/resource.h>

#include <ctime>
#include <exception>

#include "backends/cuda/backend.h"
#include "backends/cuda/compiler.h"
#include "wick/attention.h"

namespace wick::cuda {
namespace {

void attend(Device device, DType dtype, std::int64_t dim, std::int64_t value_dim, bool everything) {
  constexpr std::int64_t kTokens = 4608;
  constexpr std::int64_t kPageSize = 64;
  const auto empty = [&](const Shape& shape, DType type) {
    return Tensor::empty(shape, type, device);
  };
  AttentionOptions options;
  if (everything) {
    options.softcap = 30;
    options.alibi_slopes = empty({1}, DType::f32);
    options.mask = empty({kTokens}, DType::f32);
    options.block_table = empty({1, kTokens / kPageSize}, DType::i32);
    options.key_lengths = empty({1}, DType::i32);
  }
  const std::int64_t rows = everything ? kPageSize : kTokens;
  attention(empty({1, kTokens, 1, dim}, dtype), empty({kTokens / rows, rows, 1, dim}, dtype),
            empty({kTokens / rows, rows, 1, value_dim}, dtype), options);
}

void run(std::string_view architecture) {
  CudaBackend backend("dry-run", make_dry_run_gpu(Target::parse(architecture)));
  backend.prepare([&] {
    for (const bool everything : {false, true}) {
      attend(backend.device(), DType::bf16, 64, 512, everything);
      for (const DType dtype : {DType::bf16, DType::f8_e4m3}) {
        for (const int dim : {64, 128, 256}) attend(backend.device(), dtype, dim, dim, everything);
      }
    }
  });
  rusage usage{};
  for (const auto& [type, entry] : backend.context()->kernels().entries()) {
    const std::clock_t start = std::clock();
    compile(entry.job);
    fmt::print("{:5.2f} s  {}\n", static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC, type);
  }
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("peak RSS {} MiB\n", usage.ru_maxrss / 1024);
}

}  // namespace
}  // namespace wick::cuda

int main(int argc, char** argv) try {
  wick::cuda::run(argc > 1 ? argv[1] : "sm_90a");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
