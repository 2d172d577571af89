#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "backends/cuda/api/driver.h"
#include "backends/cuda/api/shared_library.h"

// The part of NCCL that wick uses. A test checks it against nccl.h.
namespace wick::cuda::nccl {

using Result = int;
using Communicator = struct CommunicatorHandle*;
using driver::Stream;

struct Id {
  std::array<char, 128> bytes;
};

inline constexpr int kSum = 0;
inline constexpr int kU8 = 1, kI32 = 2, kI64 = 4, kF16 = 6, kF32 = 7, kF64 = 8, kBf16 = 9;

// clang-format off
#define WICK_NCCL_FUNCTIONS(X) \
  X(get_version, ncclGetVersion, Result(int*)) \
  X(get_error_string, ncclGetErrorString, const char*(Result)) \
  X(last_error, ncclGetLastError, const char*(Communicator)) \
  X(async_error, ncclCommGetAsyncError, Result(Communicator, Result*)) \
  X(create_id, ncclGetUniqueId, Result(Id*)) \
  X(join, ncclCommInitRank, Result(Communicator*, int, Id, int)) \
  X(destroy, ncclCommDestroy, Result(Communicator)) \
  X(abort, ncclCommAbort, Result(Communicator)) \
  X(all_reduce, ncclAllReduce, Result(const void*, void*, std::size_t, int, int, Communicator, Stream)) \
  X(all_gather, ncclAllGather, Result(const void*, void*, std::size_t, int, Communicator, Stream)) \
  X(broadcast, ncclBroadcast, Result(const void*, void*, std::size_t, int, int, Communicator, Stream))
// clang-format on

struct Api {
  Api();
  std::string version() const;

  SharedLibrary library;
  WICK_NCCL_FUNCTIONS(WICK_DECLARE_FUNCTION)
};

/// Opens NCCL on first use.
const Api& api();

}  // namespace wick::cuda::nccl
