#include "backends/cuda/dnn_descriptors.h"

#include <array>
#include <bit>

#include "core/correlation.h"
#include "core/fail.h"
#include "core/layout.h"

namespace wick::cuda {
namespace {

/// Each pass has its own names for the same attributes.
struct PassNames {
  int kind, alpha, beta, window, x, weight, y;
};

PassNames names_of(ConvolutionPass pass) {
  using namespace cudnn;
  constexpr std::array<PassNames, 3> kNames = {{
      {kForward, kForwardAlpha, kForwardBeta, kForwardWindow, kForwardX, kForwardWeight, kForwardY},
      {kToInput, kToInputAlpha, kToInputBeta, kToInputWindow, kToInputX, kToInputWeight, kToInputY},
      {kToWeight, kToWeightAlpha, kToWeightBeta, kToWeightWindow, kToWeightX, kToWeightWeight,
       kToWeightY},
  }};
  return kNames.at(static_cast<std::size_t>(pass));
}

}  // namespace

void check_dnn(cudnn::Status status) {
  if (status == 0) return;
  fail("cuda: cuDNN failed: {}. WICK_CUDA_NO_CUDNN=1 does without it.",
       cudnn::api().get_error_string(status));
}

cudnn::Descriptor DnnDescriptors::blank(int kind) {
  cudnn::Descriptor descriptor = nullptr;
  check_dnn(cudnn::api().descriptor_create(kind, &descriptor));
  return owned_.emplace_back(descriptor).get();
}

cudnn::Descriptor DnnDescriptors::build(int kind, std::initializer_list<Attribute> attributes) {
  cudnn::Descriptor descriptor = blank(kind);
  for (const auto& [name, type, count, values] : attributes) {
    const bool is_missing =
        type == cudnn::kDescriptorType && *static_cast<const cudnn::Descriptor*>(values) == nullptr;
    if (is_missing || cudnn::api().descriptor_set(descriptor, name, type, count, values) != 0) {
      return nullptr;
    }
  }
  return cudnn::api().descriptor_finalize(descriptor) == 0 ? descriptor : nullptr;
}

std::int64_t DnnDescriptors::alignment_of(const Tensor& x) {
  return std::int64_t{1} << std::countr_zero(reinterpret_cast<std::uintptr_t>(x.data()) | 16);
}

cudnn::Descriptor DnnDescriptors::tensor(const Tensor& x, std::int64_t id, bool channels_last) {
  using namespace cudnn;
  // x's own stride may be anything where its size is 1.
  const Shape dense =
      channels_last ? channels_last_strides(x.shape()) : contiguous_strides(x.shape());
  const std::int64_t sizes[] = {x.size(0), x.size(1), x.size(2), x.size(3)};
  const std::int64_t strides[] = {dense[0], dense[1], dense[2], dense[3]};
  const int dtype = x.dtype() == DType::f32 ? kF32 : x.dtype() == DType::f16 ? kF16 : kBF16;
  return build(kTensor, {{kTensorDType, kDTypeType, dtype},
                         {kTensorSizes, kIntegerType, sizes},
                         {kTensorStrides, kIntegerType, strides},
                         {kTensorId, kIntegerType, id},
                         {kTensorAlignment, kIntegerType, alignment_of(x)}});
}

cudnn::Descriptor DnnDescriptors::convolution(const ConvolutionArgs& args) {
  using namespace cudnn;
  const std::int64_t strides[] = {args.rows.stride, args.columns.stride};
  const std::int64_t paddings[] = {args.rows.padding, args.columns.padding};
  const std::int64_t dilations[] = {args.rows.dilation, args.columns.dilation};
  // The groups follow from the channels of x and of the weight.
  Descriptor window = build(kWindow, {{kWindowSumDType, kDTypeType, kF32},
                                      {kWindowMode, kModeType, kCrossCorrelation},
                                      {kWindowRank, kIntegerType, std::int64_t{2}},
                                      {kWindowPaddingBefore, kIntegerType, paddings},
                                      {kWindowPaddingAfter, kIntegerType, paddings},
                                      {kWindowDilations, kIntegerType, dilations},
                                      {kWindowStrides, kIntegerType, strides}});
  const PassNames names = names_of(args.pass);
  return build(names.kind,
               {{names.x, kDescriptorType, tensor(args.x, kIds[0], args.channels_last)},
                {names.weight, kDescriptorType, tensor(args.weight, kIds[1], args.channels_last)},
                {names.y, kDescriptorType, tensor(args.y, kIds[2], args.channels_last)},
                {names.window, kDescriptorType, window},
                {names.alpha, kFloatType, 1.0F},
                {names.beta, kFloatType, 0.0F}});
}

}  // namespace wick::cuda
