#include <nlohmann/json.hpp>
#include <sstream>

#include "backends/cuda/cuda.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/shared_flags.h"
#include "core/fail.h"
#include "core/os/process.h"
#include "core/stopwatch.h"
#include "runtime/placement.h"
#include "tasks/precompile/rehearsal.h"

namespace wick::cli {

void add_flags(Syntax& syntax, PrecompileCommand& command) {
  add_source_flags(syntax, command.model,
                   "A Hugging Face id, a folder, a config.json, or a GGUF file or its header");
  Flags model = syntax.under("Model");
  model.parsed("--dtype", "NAME", command.model.dtype, parse_dtype,
               "As the model will be run with");
  model.parsed("--quant", "TYPE", command.model.quantization, parse_quantization, "Likewise");
  add_kv_dtype_flag(syntax, command.model);
  model.parsed("--pooling", "NAME", command.pooling, parse_pooling, "Likewise");
  model.count("--tensor-parallel", command.model.ranks, {1, Placement::kMaxRanks}, "Likewise");
  model.toggle("--adapters", command.adapters, "Also for LoRA adapters beside the weights");
  Flags flags = syntax.under("Compiling (WICK_CACHE_DIR names the cache)");
  const auto take_list = [&command](const std::string& text) {
    std::istringstream list(text + ",");
    for (std::string name; std::getline(list, name, ',');) {
      cuda::check_architecture(name);
      command.architectures.push_back(name);
    }
  };
  flags.value("--arch", "NAMES", "The GPUs' architectures, such as sm_86,sm_90", take_list)
      .require();
  flags.count("--jobs", command.jobs, {1, kMaxThreads},
              "Compilers at once (default: the cores, up to 16)");
}

void run(const PrecompileCommand& command) {
  const Stopwatch stopwatch;
  const auto source = ModelSource::open(command.model.name, hub_options(command.model));
  cuda::Precompiled total;
  for (const std::string& architecture : command.architectures) {
    const auto work = [&](Device device) {
      const int count = command.model.ranks;
      for (int rank = 0; rank < count; ++rank) {
        const SharedRanks ranks = count > 1 ? std::make_shared<Ranks>(rank, count) : nullptr;
        const LoadTarget target{.device = device,
                                .dtype = command.model.dtype,
                                .ranks = ranks,
                                .kv_codes = kv_codes_named(command.model.kv_dtype)};
        rehearse(*source, {target, command.model.quantization, command.pooling, command.adapters});
      }
    };
    const cuda::Precompiled done = cuda::precompile(
        architecture, {{os::own_program(), std::string(CompileKernelCommand::kName)}, command.jobs},
        work);
    report(fmt::format("{}: {} kernels, of which {} are new", architecture, done.kernels,
                       done.compiled));
    total = {total.kernels + done.kernels, total.compiled + done.compiled,
             total.replaced + done.replaced, done.folder};
  }
  if (command.json) {
    return print_json({{"kernels", total.kernels},
                       {"compiled", total.compiled},
                       {"replaced", total.replaced},
                       {"kernel_cache", total.folder},
                       {"seconds", stopwatch.seconds()}});
  }
  print(fmt::format("{} kernels are in {}, after {:.1f} s\n", total.kernels, total.folder,
                    stopwatch.seconds()));
}

void run(const CompileKernelCommand& /*command*/) { cuda::compile_for_parent(read_input("-")); }

}  // namespace wick::cli
