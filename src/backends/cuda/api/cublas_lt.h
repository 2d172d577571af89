#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cuda/api/driver.h"

// The part of cuBLASLt that wick uses. A test checks it against cublasLt.h.
namespace wick::cuda::cublas_lt {

using Status = int;
using Handle = struct LibraryHandle*;
using Operation = struct OperationHandle*;
using Layout = struct LayoutHandle*;
using Preference = struct PreferenceHandle*;

inline constexpr int kF32 = 0;
inline constexpr int kF16 = 2;
inline constexpr int kBF16 = 14;
inline constexpr int kComputeF32 = 68;
inline constexpr int kTransposeA = 3;
inline constexpr int kTransposeB = 4;
inline constexpr int kEpilogue = 7;
inline constexpr int kBiasPointer = 8;
inline constexpr std::uint32_t kAddBias = 4;
inline constexpr int kBatchCount = 5;
inline constexpr int kBatchStride = 6;
inline constexpr int kMaxWorkspaceBytes = 1;
inline constexpr int kReductionSchemeMask = 3;
/// Those of B, C and D follow.
inline constexpr int kMinAlignmentA = 5;
inline constexpr std::uint32_t kReduceInComputeType = 2;

struct Algorithm {
  std::array<std::uint64_t, 8> data;
};

struct Heuristic {
  Algorithm algorithm;
  std::size_t workspace_bytes;
  Status status;
  float waves;
  std::array<int, 4> reserved;
};

// clang-format off
#define WICK_CUBLAS_LT_FUNCTIONS(X) \
  X(get_version, cublasLtGetVersion, std::size_t()) \
  X(get_status_string, cublasLtGetStatusString, const char*(Status)) \
  X(create, cublasLtCreate, Status(Handle*)) \
  X(destroy, cublasLtDestroy, Status(Handle)) \
  X(operation_create, cublasLtMatmulDescCreate, Status(Operation*, int, int)) \
  X(operation_set, cublasLtMatmulDescSetAttribute, \
    Status(Operation, int, const void*, std::size_t)) \
  X(operation_destroy, cublasLtMatmulDescDestroy, Status(Operation)) \
  X(layout_create, cublasLtMatrixLayoutCreate, \
    Status(Layout*, int, std::uint64_t, std::uint64_t, std::int64_t)) \
  X(layout_set, cublasLtMatrixLayoutSetAttribute, Status(Layout, int, const void*, std::size_t)) \
  X(layout_destroy, cublasLtMatrixLayoutDestroy, Status(Layout)) \
  X(preference_create, cublasLtMatmulPreferenceCreate, Status(Preference*)) \
  X(preference_set, cublasLtMatmulPreferenceSetAttribute, \
    Status(Preference, int, const void*, std::size_t)) \
  X(preference_destroy, cublasLtMatmulPreferenceDestroy, Status(Preference)) \
  X(heuristic, cublasLtMatmulAlgoGetHeuristic, \
    Status(Handle, Operation, Layout, Layout, Layout, Layout, Preference, int, Heuristic*, int*)) \
  X(matmul, cublasLtMatmul, \
    Status(Handle, Operation, const void*, const void*, Layout, const void*, Layout, const void*, \
           const void*, Layout, void*, Layout, const Algorithm*, void*, std::size_t, \
           driver::Stream))
// clang-format on

struct Api {
  Api();
  /// "13.0.2".
  std::string version() const;

  SharedLibrary library;
  WICK_CUBLAS_LT_FUNCTIONS(WICK_DECLARE_FUNCTION)
};

/// Opens cuBLASLt on first use.
const Api& api();

}  // namespace wick::cuda::cublas_lt
