// It needs only its header and MPI:  mpicxx -std=c++20 -shared -fPIC plugin.cpp -o libwick_mpi.so
#include "plugin.h"

#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

#include <array>
#include <atomic>
#include <thread>

namespace wick::mpi {
namespace {

MPI_Comm ranks = MPI_COMM_NULL;
/// The program may have started MPI for ends of its own.
bool owns_mpi = false;
std::atomic<bool> is_aborted = false;

const char* describe(int status) {
  static std::array<char, MPI_MAX_ERROR_STRING> text;
  if (status == MPI_SUCCESS) return nullptr;
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  return text.data();
}

/// A blocking call could not be given up.
const char* complete(const auto& begin) {
  MPI_Request request = MPI_REQUEST_NULL;
  int status = begin(&request);
  for (int is_done = 0; status == MPI_SUCCESS && !is_done;) {
    if (is_aborted) return "the other ranks were lost";
    status = MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    if (!is_done) std::this_thread::yield();
  }
  return describe(status);  // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
}

const char* start(int* rank, int* size) {
  int is_started = 0;
  int is_finished = 0;
  MPI_Initialized(&is_started);
  MPI_Finalized(&is_finished);
  if (is_finished) return "it can start only once in a process; keep the first group";
  if (!is_started) {
    int level = 0;
    const int status = MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    if (status != MPI_SUCCESS) return "it did not start";
    owns_mpi = true;
  }
  MPI_Comm_dup(MPI_COMM_WORLD, &ranks);
  MPI_Comm_set_errhandler(ranks, MPI_ERRORS_RETURN);
  MPI_Comm_rank(ranks, rank);
  return describe(MPI_Comm_size(ranks, size));
}

void finish() {
  if (owns_mpi && !is_aborted) MPI_Finalize();
}

const char* all_reduce(void* data, int count, Type type) {
  const std::array<MPI_Datatype, 4> types = {MPI_FLOAT, MPI_DOUBLE, MPI_INT32_T, MPI_INT64_T};
  return complete([&](MPI_Request* request) {
    return MPI_Iallreduce(MPI_IN_PLACE, data, count, types[type], MPI_SUM, ranks, request);
  });
}

const char* all_gather(const void* data, void* out, int bytes) {
  return complete([&](MPI_Request* request) {
    return MPI_Iallgather(data, bytes, MPI_BYTE, out, bytes, MPI_BYTE, ranks, request);
  });
}

const char* broadcast(void* data, int bytes, int root) {
  return complete([&](MPI_Request* request) {
    return MPI_Ibcast(data, bytes, MPI_BYTE, root, ranks, request);
  });
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const Plugin* wick_mpi_plugin_1() {
  static constexpr Plugin kPlugin = {start,      finish,     [] { is_aborted = true; },
                                     all_reduce, all_gather, broadcast};
  return &kPlugin;
}

}  // namespace wick::mpi
