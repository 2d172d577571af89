#pragma once

#include <memory>

#include "core/collectives.h"

namespace wick {

/// Throws, with the remedy, unless the plugin loads.
void require_mpi_plugin();

/// For CPU ranks that mpirun started. All of them call it at once.
std::unique_ptr<Collectives> open_mpi_collectives(int rank, int size);

}  // namespace wick
