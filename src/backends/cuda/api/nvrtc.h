#pragma once

#include <cstddef>

#include "backends/cuda/api/shared_library.h"

// The part of NVRTC that wick uses. A test checks it against nvrtc.h.
namespace wick::cuda::nvrtc {

using Result = int;
using Program = struct ProgramHandle*;
using Strings = const char* const*;

// clang-format off
#define WICK_NVRTC_FUNCTIONS(X) \
  X(get_version, nvrtcVersion, Result(int*, int*)) \
  X(get_error_string, nvrtcGetErrorString, const char*(Result)) \
  X(architecture_count, nvrtcGetNumSupportedArchs, Result(int*)) \
  X(architectures, nvrtcGetSupportedArchs, Result(int*)) \
  X(create, nvrtcCreateProgram, Result(Program*, const char*, const char*, int, Strings, Strings)) \
  X(destroy, nvrtcDestroyProgram, Result(Program*)) \
  X(compile, nvrtcCompileProgram, Result(Program, int, Strings)) \
  X(log_size, nvrtcGetProgramLogSize, Result(Program, std::size_t*)) \
  X(log, nvrtcGetProgramLog, Result(Program, char*)) \
  X(cubin_size, nvrtcGetCUBINSize, Result(Program, std::size_t*)) \
  X(cubin, nvrtcGetCUBIN, Result(Program, char*)) \
  X(ptx_size, nvrtcGetPTXSize, Result(Program, std::size_t*)) \
  X(ptx, nvrtcGetPTX, Result(Program, char*))
// clang-format on

struct Api {
  Api();
  /// "13.0".
  std::string version() const;

  SharedLibrary library;
  WICK_NVRTC_FUNCTIONS(WICK_DECLARE_FUNCTION)
};

/// Opens NVRTC on first use.
const Api& api();

}  // namespace wick::cuda::nvrtc
