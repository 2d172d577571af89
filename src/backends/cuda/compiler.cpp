#include "backends/cuda/compiler.h"

#include <algorithm>
#include <memory>

#include "backends/cuda/api/nvrtc.h"
#include "backends/cuda/embedded_sources.h"
#include "core/fail.h"

namespace wick::cuda {
namespace {

constexpr std::string_view kEntryPoint = R"(#include "backends/cuda/kernels/{file}.cuh"
using namespace wick::cuda;
{definitions}
using Instance = {type};
static_assert(sizeof(Instance::Params) == {params_bytes}, "the host passes other parameters");
extern "C" __global__ void __launch_bounds__({max_threads}, {min_blocks})
{symbol}(const __grid_constant__ Instance::Params params) {{
  Instance::run(params);
}}
)";

void check_nvrtc(nvrtc::Result result) {
  if (result != 0) fail("cuda: NVRTC failed: {}", nvrtc::api().get_error_string(result));
}

/// The newest architecture that NVRTC knows and that is no newer than `capability`.
int known_capability(int capability) {
  std::vector<int> known = known_capabilities();
  std::erase_if(known, [&](int other) { return other > capability; });
  if (known.empty())
    fail("cuda: NVRTC {} is too new for sm_{}", nvrtc::api().version(), capability);
  return std::ranges::max(known);
}

struct ProgramDeleter {
  void operator()(nvrtc::Program program) const { nvrtc::api().destroy(&program); }
};
using Program = std::unique_ptr<nvrtc::ProgramHandle, ProgramDeleter>;

Program create_program(const CompileJob& job) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const EmbeddedSource& header : embedded_sources()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtc::Program program = nullptr;
  check_nvrtc(nvrtc::api().create(&program, job.source.c_str(), "kernel.cu",
                                  static_cast<int>(names.size()), texts.data(), names.data()));
  return Program(program);
}

template <typename GetSize, typename Get>
std::string fetch(const Program& program, GetSize get_size, Get get) {
  std::size_t size = 0;
  check_nvrtc(get_size(program.get(), &size));
  std::string bytes(size, '\0');
  check_nvrtc(get(program.get(), bytes.data()));
  return bytes;
}

}  // namespace

CompileJob::CompileJob(const Kernel& kernel, std::size_t params_bytes, const Target& for_target)
    : name(kernel.type),
      symbol(kernel.symbol()),
      source(fmt::format(kEntryPoint, fmt::arg("file", kernel.file), fmt::arg("type", kernel.type),
                         fmt::arg("definitions", kernel.definitions ? kernel.definitions() : ""),
                         fmt::arg("params_bytes", params_bytes),
                         fmt::arg("max_threads", kernel.max_threads),
                         fmt::arg("min_blocks", kernel.min_blocks), fmt::arg("symbol", symbol))),
      options{"--std=c++20", "--device-as-default-execution-space", "--ptxas-options=-v"},
      target(for_target) {}

std::string compiler_name() { return "NVRTC " + nvrtc::api().version(); }

std::vector<int> known_capabilities() {
  int count = 0;
  check_nvrtc(nvrtc::api().architecture_count(&count));
  std::vector<int> known(count);
  check_nvrtc(nvrtc::api().architectures(known.data()));
  return known;
}

KernelImage compile(const CompileJob& job) {
  const nvrtc::Api& api = nvrtc::api();
  // The driver finishes PTX for a GPU that is newer than the target, or than NVRTC.
  const int capability = known_capability(job.target.capability);
  const bool ptx = job.target.emulated || capability != job.target.capability;
  const std::string architecture =
      "--gpu-architecture=" + (ptx ? fmt::format("compute_{}", capability) : job.target.name());
  std::vector<const char*> options = {architecture.c_str()};
  for (const std::string& option : job.options) options.push_back(option.c_str());

  const Program program = create_program(job);
  const nvrtc::Result result =
      api.compile(program.get(), static_cast<int>(options.size()), options.data());
  KernelImage image{.compiler = compiler_name(), .log = fetch(program, api.log_size, api.log)};
  std::erase(image.log, '\0');
  if (result != 0) {
    fail("cuda: {} cannot compile {} for {}: {}\n{}", image.compiler, job.name, job.target.name(),
         api.get_error_string(result), image.log);
  }
  image.code =
      ptx ? fetch(program, api.ptx_size, api.ptx) : fetch(program, api.cubin_size, api.cubin);
  return image;
}

}  // namespace wick::cuda
