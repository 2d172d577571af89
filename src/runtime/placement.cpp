#include "runtime/placement.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/environment.h"
#include "core/fail.h"

namespace wick {
namespace {

constexpr int kMaxPort = 65535;

struct Launcher {
  const char *rank, *size, *local_rank;
  /// The variables that may name the job.
  std::array<const char*, 2> job;
  bool is_mpirun;
};

constexpr auto kLaunchers = std::to_array<Launcher>({
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", {"WICK_JOB", "TORCHELASTIC_RUN_ID"}, false},
    {"OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_RANK",
     {"WICK_JOB", "PMIX_NAMESPACE"},
     true},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", {"WICK_JOB", "PMI_KVSNAME"}, true},
});

std::optional<int> read_number(const char* name, int least, int most) {
  const std::optional<std::string> text = env(name);
  if (!text) return std::nullopt;
  int value = 0;
  const char* const end = text->data() + text->size();
  const auto [stop, error] = std::from_chars(text->data(), end, value);
  if (error != std::errc() || stop != end || value < least || value > most) {
    fail("{} must be a number from {} to {}, but is {}", name, least, most, quote(*text));
  }
  return value;
}

int read_port(const std::string& job) {
  // torchrun keeps the port that it names for itself.
  const int offset = env_flag("TORCHELASTIC_USE_AGENT_STORE") ? 1 : 0;
  if (const auto port = read_number("MASTER_PORT", 1, kMaxPort - offset)) return *port + offset;
  // Jobs on one machine should differ. The ports of outgoing connections lie above these.
  constexpr unsigned kFirstPort = 20000;
  constexpr unsigned kPorts = 9973;
  unsigned hash = 0;
  for (const unsigned char c : job) hash = (hash * 31 + c) % kPorts;
  return static_cast<int>(kFirstPort + hash);
}

}  // namespace

std::chrono::seconds Placement::read_patience() {
  return std::chrono::seconds(read_number("WICK_RANK_TIMEOUT", 1, 86'400).value_or(60));
}

std::optional<Placement> Placement::from_environment() {
  const auto is_at_work = [](const Launcher& launcher) { return env(launcher.size).has_value(); };
  const auto launcher = std::ranges::find_if(kLaunchers, is_at_work);
  if (launcher == kLaunchers.end()) return std::nullopt;
  Placement placement{.size = read_number(launcher->size, 1, kMaxRanks).value_or(1)};
  if (placement.size == 1) return std::nullopt;

  const std::optional<int> rank = read_number(launcher->rank, 0, placement.size - 1);
  if (!rank) fail("{} is set, so {} has to be too", launcher->size, launcher->rank);
  placement.rank = *rank;
  placement.local_rank = read_number(launcher->local_rank, 0, placement.size - 1).value_or(*rank);
  placement.host = env("MASTER_ADDR").value_or(placement.host);
  placement.job = env(launcher->job[0]).value_or(env(launcher->job[1]).value_or(""));
  placement.port = read_port(placement.job);
  placement.by_mpirun = std::ranges::any_of(
      kLaunchers, [&](const Launcher& other) { return other.is_mpirun && is_at_work(other); });
  return placement;
}

}  // namespace wick
