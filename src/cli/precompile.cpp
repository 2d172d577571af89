#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "core/fail.h"
#include "core/os/process.h"
#include "cuda/cuda.h"
#include "engine/rehearsal.h"
#include "engine/stopwatch.h"

namespace wick::cli {

void run(const PrecompileCommand& command) {
  const Stopwatch stopwatch;
  const auto source = ModelSource::open(command.model.name, hub_options(command.model));
  cuda::Precompiled total;
  for (const std::string& architecture : command.architectures) {
    const auto work = [&](Device device) {
      const int count = command.model.ranks;
      for (int rank = 0; rank < count; ++rank) {
        const SharedRanks ranks = count > 1 ? std::make_shared<Ranks>(rank, count) : nullptr;
        rehearse(
            *source,
            {{device, command.model.dtype, ranks}, command.model.quantization, command.pooling});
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
