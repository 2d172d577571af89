#include "cli/tensor_parallel.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/parser.h"
#include "core/entropy.h"
#include "core/environment.h"
#include "core/fail.h"
#include "core/os/process.h"
#include "engine/followers.h"
#include "runtime/devices.h"
#include "tasks/checkpoint.h"
#include "tasks/tune/model_files.h"

namespace wick::cli {
namespace {

/// Marks the ranks that rank 0 started, which leave the talking to it.
constexpr const char* kChildVariable = "WICK_RANK_IS_CHILD";

void check_model_divides(const ModelFlags& model) {
  const ModelFiles files(model.name, hub_options(model), model.adapter);
  const ModelConfig config = ModelConfig::read(files.base());
  Footprint::of(config.build, random_weights(config.stored_dtype, quote(model.name),
                                             {.ranks = std::make_shared<Ranks>(0, model.ranks)}));
}

void check_local_gpus(const ModelFlags& model) {
  if (model.device == "cpu" || (model.device == "auto" && !has_gpu())) {
    fail("--tensor-parallel starts a rank for each GPU; for CPU ranks, run `mpirun -n {} wick ...`",
         model.ranks);
  }
  if (const int count = gpu_count(); !model.device.starts_with("cuda:") && count < model.ranks) {
    fail(
        "--tensor-parallel {} needs as many GPUs, but the driver shows {}; to try all the ranks on "
        "one, pass --device cuda:0",
        model.ranks, count);
  }
}

/// Any rank may be stuck within NCCL or MPI, so nothing is unwound.
[[noreturn]] void end_after(const Peers::Failure& failure) {
  static std::mutex first_caller;
  first_caller.lock();
  if (!failure.is_known_to_first_rank || !env(kChildVariable)) report("error: " + failure.reason);
  os::end_copies(std::chrono::seconds(0));
  std::_Exit(1);
}

SharedRanks start_ranks(const ModelFlags& model) {
  Placement placement{.size = model.ranks, .job = std::to_string(random_bits())};
  os::Socket listener = os::Socket::listen(placement.host, 0);
  placement.port = listener.port();
  for (int rank = 1; rank < model.ranks; ++rank) {
    os::start_copy({{"RANK", std::to_string(rank)},
                    {"LOCAL_RANK", std::to_string(rank)},
                    {"WORLD_SIZE", std::to_string(placement.size)},
                    {"MASTER_ADDR", placement.host},
                    {"MASTER_PORT", std::to_string(placement.port)},
                    {"TORCHELASTIC_USE_AGENT_STORE", ""},
                    {"WICK_JOB", placement.job},
                    {kChildVariable, "1"}});
  }
  return std::make_shared<Ranks>(placement, end_after, std::move(listener));
}

/// CPU ranks that nothing has bound to cores would each take all of them.
void share_cores(const Ranks& ranks) {
  const int each = static_cast<int>(std::thread::hardware_concurrency()) / ranks.sharers();
  set_num_threads(std::clamp(each, 1, get_num_threads()));
}

void follow(const ModelFlags& model, const SharedRanks& ranks) {
  std::signal(SIGINT, SIG_IGN);  // What Ctrl-C means is for rank 0 to say.
  const ModelFiles files(model.name, {.revision = model.revision}, model.adapter);
  const ModelConfig config = ModelConfig::read(files.base());
  const Weights stored = open_weights_or_random(files.base(), config,
                                                {.device = ranks->device(),
                                                 .dtype = model.dtype,
                                                 .ranks = ranks,
                                                 .kv_codes = kv_codes_named(model.kv_dtype)});
  const Weights weights = NamedAdapters(model.adapters, {})
                              .added_to(files.prepared(stored, config, model.quantization), config);
  follow_engine(config.build, with_random_adapters(weights, config.build, model.random_adapters));
}

}  // namespace

void with_ranks(const ModelFlags& model, const std::function<void(const SharedRanks&)>& work) {
  set_num_threads(model.threads);
  if (model.ranks == 1) return work(nullptr);
  const std::optional<Placement> placement = Placement::from_environment();
  if (placement && placement->size != model.ranks) {
    throw UsageError(fmt::format("--tensor-parallel is {}, but {} ranks were started", model.ranks,
                                 placement->size));
  }
  if (!placement) {
    check_model_divides(model);
    check_local_gpus(model);
  }

  SharedRanks ranks;
  try {
    ranks = placement ? std::make_shared<Ranks>(*placement, end_after) : start_ranks(model);
    if (placement) check_model_divides(model);
    ranks->open(model.device);
    if (model.threads == 0 && ranks->device().is_cpu()) share_cores(*ranks);
    ranks->leads() ? work(ranks) : follow(model, ranks);
  } catch (const OutputClosed&) {  // NOLINT(bugprone-empty-catch): the reader has had enough.
  } catch (const std::exception& error) {
    if (ranks) ranks->fail_all(error.what());
    end_after({error.what(), /*is_known_to_first_rank=*/ranks != nullptr});
  }
  ranks.reset();
  os::end_copies(std::chrono::seconds(10));
}

}  // namespace wick::cli
