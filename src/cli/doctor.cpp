#include <nlohmann/json.hpp>

#include "backends/cpu/cpu.h"
#include "backends/cuda/cuda.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "core/fail.h"

namespace wick::cli {
namespace {

using Json = nlohmann::ordered_json;

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json describe(const cpu::Report& cpu) {
  return {{"name", cpu.name},
          {"instruction_set", cpu.instruction_set},
          {"supported", cpu.supported},
          {"threads", cpu.threads}};
}

Json describe(const cuda::Report& cuda) {
  Json gpus = Json::array();
  for (const cuda::Report::Gpu& gpu : cuda.gpus) {
    gpus.push_back(
        {{"name", gpu.name}, {"architecture", gpu.architecture}, {"memory_bytes", gpu.memory}});
  }
  Json libraries = Json::array();
  for (const cuda::Report::Library& library : cuda.libraries) {
    libraries.push_back({{"name", library.name},
                         {"purpose", library.purpose},
                         {"path", or_null(library.path)},
                         {"version", or_null(library.version)},
                         {"problem", or_null(library.problem)}});
  }
  return {{"available", cuda.problem.empty()},
          {"problem", or_null(cuda.problem)},
          {"gpus", gpus},
          {"libraries", libraries},
          {"kernel_cache", or_null(cuda.kernel_cache)}};
}

void print_row(std::string_view label, std::string_view text) {
  print(fmt::format("  {:<14}{}\n", label, text));
}

void show(const cpu::Report& cpu) {
  print("CPU\n");
  print_row("name", cpu.name);
  print_row("threads", std::to_string(cpu.threads));
  print_row("kernels", cpu.instruction_set);
  print_row("supported", listed(cpu.supported));
}

void show(const cuda::Report& cuda) {
  print("CUDA\n");
  print_row("status", cuda.problem.empty() ? "ready" : cuda.problem);
  for (std::size_t i = 0; i < cuda.gpus.size(); ++i) {
    const cuda::Report::Gpu& gpu = cuda.gpus[i];
    print_row(fmt::format("cuda:{}", i),
              fmt::format("{}, {}, {}", gpu.name, gpu.architecture, format_bytes(gpu.memory)));
  }
  for (const cuda::Report::Library& library : cuda.libraries) {
    if (library.path.empty()) {
      print_row(library.name, fmt::format("missing ({})", library.purpose));
    } else {
      print_row(library.name, library.version.empty()
                                  ? library.path
                                  : fmt::format("{} at {}", library.version, library.path));
    }
    if (!library.problem.empty()) print_row("", library.problem);
  }
  print_row("kernel cache", cuda.kernel_cache.empty() ? "none" : cuda.kernel_cache);
}

}  // namespace

void add_flags(Syntax& /*syntax*/, DoctorCommand& /*command*/) {}

void run(const DoctorCommand& command) {
  const cpu::Report cpu = cpu::report();
  const cuda::Report cuda = cuda::report();
  if (command.json) return print_json({{"cpu", describe(cpu)}, {"cuda", describe(cuda)}});
  show(cpu);
  show(cuda);
}

}  // namespace wick::cli
