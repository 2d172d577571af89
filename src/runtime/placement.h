#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace wick {

/// Where a process stands among the ranks of a job, and how it finds the others.
struct Placement {
  static constexpr int kMaxRanks = 1024;

  /// From the variables of torchrun or mpirun. Nothing for a process that was started alone.
  static std::optional<Placement> from_environment();
  /// WICK_RANK_TIMEOUT, or its default.
  static std::chrono::seconds read_patience();

  int rank = 0;
  int size = 1;
  /// Among the ranks on this machine.
  int local_rank = 0;
  /// Where rank 0 listens.
  std::string host = "127.0.0.1";
  int port = 0;
  /// The same for all ranks, so that those of another job are turned away.
  std::string job;
  bool by_mpirun = false;
  /// How long a rank may take to arrive, or be silent.
  std::chrono::seconds patience = read_patience();
};

}  // namespace wick
