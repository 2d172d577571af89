#include <gtest/gtest.h>

#ifndef WICK_HAS_CUDA_HEADERS

TEST(Declarations, MatchTheToolkit) { GTEST_SKIP() << "the CUDA toolkit's headers were not found"; }

#else

#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>
#if __has_include(<cudnn_graph.h>)
#include <cudnn_graph.h>
#endif
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

#include <type_traits>
#include <vector>

#include "backends/cuda/api/cublas_lt.h"
#include "backends/cuda/api/cudnn.h"
#include "backends/cuda/api/driver.h"
#include "backends/cuda/api/nccl.h"
#include "backends/cuda/api/nvrtc.h"
#include "backends/cuda/kernels/params.h"

namespace wick::cuda {
namespace {

/// The size of a value, which is all that the calling convention knows of integers, of pointers,
/// and of structs too large for registers.
template <typename T>
std::size_t passed_as() {
  constexpr std::size_t kSize = sizeof(T);  // NOLINT(bugprone-sizeof-expression)
  static_assert(std::is_integral_v<T> || std::is_enum_v<T> || std::is_pointer_v<T> || kSize > 16);
  return kSize;
}

template <typename Result, typename... Parameters>
std::vector<std::size_t> signature(Result (* /*function*/)(Parameters...)) {
  return {passed_as<Result>(), passed_as<Parameters>()...};
}

#define EXPECT_SIGNATURE(name, symbol, ...) \
  EXPECT_EQ(signature(decltype(Api::name){}), signature(decltype(&::symbol){})) << #symbol;

#define EXPECT_FIELD(Ours, ours, Theirs, theirs) \
  EXPECT_EQ(offsetof(Ours, ours), offsetof(Theirs, theirs))

TEST(Declarations, DriverFunctionsMatchTheToolkit) {
  using driver::Api;
  WICK_DRIVER_FUNCTIONS(EXPECT_SIGNATURE)
}

TEST(Declarations, NvrtcFunctionsMatchTheToolkit) {
  using nvrtc::Api;
  WICK_NVRTC_FUNCTIONS(EXPECT_SIGNATURE)
}

TEST(Declarations, BlasFunctionsMatchTheToolkit) {
  using cublas_lt::Api;
  WICK_CUBLAS_LT_FUNCTIONS(EXPECT_SIGNATURE)
}

TEST(Declarations, NcclMatchesItsHeader) {
#ifdef NCCL_VERSION_CODE
  using namespace nccl;
  WICK_NCCL_FUNCTIONS(EXPECT_SIGNATURE)
  EXPECT_EQ((std::vector{kSum, kU8, kI32, kI64, kF16, kF32, kF64, kBf16}),
            (std::vector<int>{ncclSum, ncclUint8, ncclInt32, ncclInt64, ncclFloat16, ncclFloat32,
                              ncclFloat64, ncclBfloat16}));
#else
  GTEST_SKIP() << "NCCL's header was not found";
#endif
}

TEST(Declarations, CudnnMatchesItsHeaders) {
#if __has_include(<cudnn_graph.h>)
  using cudnn::Api;
  WICK_CUDNN_FUNCTIONS(EXPECT_SIGNATURE)
#define EXPECT_CONSTANT(name, theirs, value) EXPECT_EQ(cudnn::name, static_cast<int>(theirs));
// Later versions of cuDNN 9 offer another way to name the GPU, which the earlier ones lack.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  WICK_CUDNN_CONSTANTS(EXPECT_CONSTANT)
#pragma GCC diagnostic pop
#else
  GTEST_SKIP() << "cuDNN's headers were not found";
#endif
}

TEST(Declarations, StructsMatchTheToolkit) {
  EXPECT_EQ(sizeof(driver::LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_FIELD(driver::LaunchAttribute, value, CUlaunchAttribute, value);
  EXPECT_EQ(sizeof(driver::LaunchConfig), sizeof(CUlaunchConfig));
  EXPECT_FIELD(driver::LaunchConfig, block, CUlaunchConfig, blockDimX);
  EXPECT_FIELD(driver::LaunchConfig, shared_bytes, CUlaunchConfig, sharedMemBytes);
  EXPECT_FIELD(driver::LaunchConfig, stream, CUlaunchConfig, hStream);
  EXPECT_FIELD(driver::LaunchConfig, attributes, CUlaunchConfig, attrs);
  EXPECT_FIELD(driver::LaunchConfig, attribute_count, CUlaunchConfig, numAttrs);
  EXPECT_EQ(sizeof(driver::MemoryPoolProperties), sizeof(CUmemPoolProps));
  EXPECT_FIELD(driver::MemoryPoolProperties, device, CUmemPoolProps, location.id);
  EXPECT_EQ(sizeof(TensorMap), sizeof(CUtensorMap));
  EXPECT_EQ(sizeof(cublas_lt::Algorithm), sizeof(cublasLtMatmulAlgo_t));
  EXPECT_EQ(sizeof(cublas_lt::Heuristic), sizeof(cublasLtMatmulHeuristicResult_t));
}

TEST(Declarations, DriverConstantsMatchTheToolkit) {
  EXPECT_EQ(driver::kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(driver::kNoDevice, CUDA_ERROR_NO_DEVICE);
  EXPECT_EQ(driver::kIntegrated, CU_DEVICE_ATTRIBUTE_INTEGRATED);
  EXPECT_EQ(driver::kPciBus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID);
  EXPECT_EQ(driver::kPciDevice, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID);
  EXPECT_EQ(driver::kPciDomain, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID);
  EXPECT_EQ(driver::kMultiprocessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  EXPECT_EQ(driver::kComputeCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(driver::kComputeCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(driver::kStaticSharedBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  EXPECT_EQ(driver::kMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_EQ(driver::kProgrammaticStreamSerialization,
            CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  EXPECT_EQ(driver::kClusterDimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  EXPECT_EQ(driver::kReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  EXPECT_EQ(driver::MemoryPoolProperties::kPinned, CU_MEM_ALLOCATION_TYPE_PINNED);
  EXPECT_EQ(driver::MemoryPoolProperties::kOnDevice, CU_MEM_LOCATION_TYPE_DEVICE);
  EXPECT_EQ(driver::kTensorOfBytes, CU_TENSOR_MAP_DATA_TYPE_UINT8);
  EXPECT_EQ(driver::kTensorOfWords, CU_TENSOR_MAP_DATA_TYPE_UINT16);
  EXPECT_EQ(driver::kSwizzle128, CU_TENSOR_MAP_SWIZZLE_128B);
  EXPECT_EQ(driver::kPromoteToL2By128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  EXPECT_EQ(driver::kPromoteToL2By256, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  EXPECT_EQ(driver::kCaptureRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_EQ(driver::kStreamNonBlocking, CU_STREAM_NON_BLOCKING);
  EXPECT_EQ(driver::kEventDisableTiming, CU_EVENT_DISABLE_TIMING);
}

TEST(Declarations, BlasConstantsMatchTheToolkit) {
  EXPECT_EQ(cublas_lt::kF32, CUDA_R_32F);
  EXPECT_EQ(cublas_lt::kF16, CUDA_R_16F);
  EXPECT_EQ(cublas_lt::kBF16, CUDA_R_16BF);
  EXPECT_EQ(cublas_lt::kComputeF32, CUBLAS_COMPUTE_32F);
  EXPECT_EQ(cublas_lt::kEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE);
  EXPECT_EQ(cublas_lt::kBiasPointer, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  EXPECT_EQ(cublas_lt::kAddBias, CUBLASLT_EPILOGUE_BIAS);
  EXPECT_EQ(cublas_lt::kTransposeA, CUBLASLT_MATMUL_DESC_TRANSA);
  EXPECT_EQ(cublas_lt::kTransposeB, CUBLASLT_MATMUL_DESC_TRANSB);
  EXPECT_EQ(cublas_lt::kBatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
  EXPECT_EQ(cublas_lt::kBatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
  EXPECT_EQ(cublas_lt::kMaxWorkspaceBytes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  EXPECT_EQ(cublas_lt::kReductionSchemeMask, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
  EXPECT_EQ(cublas_lt::kMinAlignmentA, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
  EXPECT_EQ(cublas_lt::kMinAlignmentA + 3, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
  EXPECT_EQ(cublas_lt::kReduceInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
}

}  // namespace
}  // namespace wick::cuda

#endif
