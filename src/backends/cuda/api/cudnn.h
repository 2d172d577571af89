#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cuda/api/driver.h"

// The part of cuDNN 9's graph API that wick uses. A test checks it against cudnn_graph.h.
namespace wick::cuda::cudnn {

using Status = int;
using Handle = struct SessionHandle*;
using Descriptor = struct DescriptorHandle*;

// Each constant once, as X(name, cuDNN's name, value).
// clang-format off
#define WICK_CUDNN_CONSTANTS(X) \
  X(kF32, CUDNN_DATA_FLOAT, 0) \
  X(kF16, CUDNN_DATA_HALF, 2) \
  X(kBF16, CUDNN_DATA_BFLOAT16, 9) \
  X(kCrossCorrelation, CUDNN_CROSS_CORRELATION, 1) \
  X(kInstantChoice, CUDNN_HEUR_MODE_INSTANT, 0) \
  X(kFallbackChoice, CUDNN_HEUR_MODE_FALLBACK, 2) \
  X(kUsesTensorCores, CUDNN_NUMERICAL_NOTE_TENSOR_CORE, 0) \
  X(kNarrowsInputs, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, 1) \
  X(kNarrowsSums, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, 2) \
  X(kUsesFft, CUDNN_NUMERICAL_NOTE_FFT, 3) \
  X(kUsesWinograd, CUDNN_NUMERICAL_NOTE_WINOGRAD, 5) \
  X(kUsesWinograd4, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4, 6) \
  X(kUsesWinograd6, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6, 7) \
  X(kUsesWinograd13, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13, 8) \
  X(kCompilesAtRunTime, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION, 0) \
  /* The types of attributes. */ \
  X(kHandleType, CUDNN_TYPE_HANDLE, 0) \
  X(kDTypeType, CUDNN_TYPE_DATA_TYPE, 1) \
  X(kIntegerType, CUDNN_TYPE_INT64, 3) \
  X(kFloatType, CUDNN_TYPE_FLOAT, 4) \
  X(kPointerType, CUDNN_TYPE_VOID_PTR, 6) \
  X(kModeType, CUDNN_TYPE_CONVOLUTION_MODE, 7) \
  X(kChoiceType, CUDNN_TYPE_HEUR_MODE, 8) \
  X(kNumericsType, CUDNN_TYPE_NUMERICAL_NOTE, 11) \
  X(kDescriptorType, CUDNN_TYPE_BACKEND_DESCRIPTOR, 15) \
  X(kBehaviorType, CUDNN_TYPE_BEHAVIOR_NOTE, 19) \
  /* Each kind of descriptor, followed by its attributes. */ \
  X(kTensor, CUDNN_BACKEND_TENSOR_DESCRIPTOR, 17) \
  X(kTensorAlignment, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 900) \
  X(kTensorDType, CUDNN_ATTR_TENSOR_DATA_TYPE, 901) \
  X(kTensorSizes, CUDNN_ATTR_TENSOR_DIMENSIONS, 902) \
  X(kTensorStrides, CUDNN_ATTR_TENSOR_STRIDES, 903) \
  X(kTensorId, CUDNN_ATTR_TENSOR_UNIQUE_ID, 906) \
  X(kWindow, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, 1) \
  X(kWindowSumDType, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, 100) \
  X(kWindowMode, CUDNN_ATTR_CONVOLUTION_CONV_MODE, 101) \
  X(kWindowDilations, CUDNN_ATTR_CONVOLUTION_DILATIONS, 102) \
  X(kWindowStrides, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 103) \
  X(kWindowPaddingAfter, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 104) \
  X(kWindowPaddingBefore, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 105) \
  X(kWindowRank, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 106) \
  X(kForward, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 10) \
  X(kForwardAlpha, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 700) \
  X(kForwardBeta, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 701) \
  X(kForwardWindow, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, 702) \
  X(kForwardWeight, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, 703) \
  X(kForwardX, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, 704) \
  X(kForwardY, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 705) \
  X(kToInput, CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, 12) \
  X(kToInputAlpha, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 706) \
  X(kToInputBeta, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, 707) \
  X(kToInputWindow, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, 708) \
  X(kToInputWeight, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, 709) \
  X(kToInputX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, 710) \
  X(kToInputY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, 711) \
  X(kToWeight, CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, 11) \
  X(kToWeightAlpha, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, 712) \
  X(kToWeightBeta, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, 713) \
  X(kToWeightWindow, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, 714) \
  X(kToWeightWeight, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, 715) \
  X(kToWeightX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, 716) \
  X(kToWeightY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, 717) \
  X(kGraph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15) \
  X(kGraphHandle, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, 800) \
  X(kGraphOperations, CUDNN_ATTR_OPERATIONGRAPH_OPS, 801) \
  X(kRanking, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, 4) \
  X(kRankingChoice, CUDNN_ATTR_ENGINEHEUR_MODE, 200) \
  X(kRankingGraph, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, 201) \
  X(kRankingConfigs, CUDNN_ATTR_ENGINEHEUR_RESULTS, 202) \
  X(kConfig, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 3) \
  X(kConfigEngine, CUDNN_ATTR_ENGINECFG_ENGINE, 300) \
  X(kEngine, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 2) \
  X(kEngineNumerics, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, 1303) \
  X(kEngineBehavior, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, 1305) \
  X(kPlan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5) \
  X(kPlanHandle, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, 400) \
  X(kPlanConfig, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401) \
  X(kPlanWorkspaceBytes, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402) \
  X(kOperands, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, 16) \
  X(kOperandIds, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 1000) \
  X(kOperandAddresses, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, 1001) \
  X(kOperandWorkspace, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, 1003)

#define WICK_CUDNN_FUNCTIONS(X) \
  X(get_version, cudnnGetVersion, std::size_t()) \
  X(get_error_string, cudnnGetErrorString, const char*(Status)) \
  X(create, cudnnCreate, Status(Handle*)) \
  X(destroy, cudnnDestroy, Status(Handle)) \
  X(set_stream, cudnnSetStream, Status(Handle, driver::Stream)) \
  X(descriptor_create, cudnnBackendCreateDescriptor, Status(int, Descriptor*)) \
  X(descriptor_set, cudnnBackendSetAttribute, \
    Status(Descriptor, int, int, std::int64_t, const void*)) \
  X(descriptor_finalize, cudnnBackendFinalize, Status(Descriptor)) \
  X(descriptor_get, cudnnBackendGetAttribute, \
    Status(Descriptor, int, int, std::int64_t, std::int64_t*, void*)) \
  X(descriptor_destroy, cudnnBackendDestroyDescriptor, Status(Descriptor)) \
  X(execute, cudnnBackendExecute, Status(Handle, Descriptor, Descriptor))
// clang-format on

#define WICK_DEFINE_CONSTANT(name, theirs, value) inline constexpr int name = value;
WICK_CUDNN_CONSTANTS(WICK_DEFINE_CONSTANT)
#undef WICK_DEFINE_CONSTANT

struct Api {
  Api();
  /// "9.19.0".
  std::string version() const;

  SharedLibrary library;
  WICK_CUDNN_FUNCTIONS(WICK_DECLARE_FUNCTION)
};

/// Opens cuDNN on first use.
const Api& api();

}  // namespace wick::cuda::cudnn
