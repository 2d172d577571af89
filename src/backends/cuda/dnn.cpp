#include "backends/cuda/dnn.h"

#include <algorithm>

#include "core/fail.h"
#include "core/tensor_impl.h"

namespace wick::cuda {
namespace {

constexpr std::size_t kMaxDnnPlans = 1024;
/// An engine may take this much, and room to rearrange each of its tensors.
constexpr std::int64_t kSpareDnnWorkspace = std::int64_t{256} << 20;

bool has_every_window(const Window& window, std::int64_t inputs, std::int64_t outputs) {
  return window.start(outputs) + window.span() > inputs + window.padding;
}

/// Best first.
std::vector<cudnn::Descriptor> ranked_configs(DnnDescriptors& owner, cudnn::Descriptor graph,
                                              int choice) {
  using namespace cudnn;
  Descriptor ranking = owner.build(
      kRanking, {{kRankingGraph, kDescriptorType, graph}, {kRankingChoice, kChoiceType, choice}});
  std::int64_t count = 0;
  const auto get = [&](std::int64_t most, Descriptor* configs) {
    return cudnn::api().descriptor_get(ranking, kRankingConfigs, kDescriptorType, most, &count,
                                       static_cast<void*>(configs)) == 0;
  };
  if (ranking == nullptr || !get(0, nullptr) || count <= 0) return {};
  std::vector<Descriptor> configs(count);
  for (Descriptor& config : configs) config = owner.blank(kConfig);
  configs.resize(get(count, configs.data()) ? std::min(count, std::ssize(configs)) : 0);
  return configs;
}

bool has_note(cudnn::Descriptor engine, int attribute, int type, std::initializer_list<int> any) {
  std::array<int, 32> notes{};
  std::int64_t count = 0;
  check_dnn(
      cudnn::api().descriptor_get(engine, attribute, type, notes.size(), &count, notes.data()));
  const auto end = notes.begin() + std::min(count, std::ssize(notes));
  return std::find_first_of(notes.begin(), end, any.begin(), any.end()) != end;
}

/// Tensor cores would round f32 to TF32. Transforms lose precision, and spread a NaN beyond its
/// windows. An engine that compiles would stall at each new shape, and a recorded graph could
/// outlive its kernels.
bool is_suitable(DnnDescriptors& owner, cudnn::Descriptor config, DType dtype) {
  using namespace cudnn;
  Descriptor engine = owner.blank(kEngine);
  std::int64_t count = 0;
  check_dnn(cudnn::api().descriptor_get(config, kConfigEngine, kDescriptorType, 1, &count,
                                        static_cast<void*>(&engine)));
  if (dtype == DType::f32 && has_note(engine, kEngineNumerics, kNumericsType, {kUsesTensorCores})) {
    return false;
  }
  return !has_note(engine, kEngineNumerics, kNumericsType,
                   {kNarrowsInputs, kNarrowsSums, kUsesFft, kUsesWinograd, kUsesWinograd4,
                    kUsesWinograd6, kUsesWinograd13}) &&
         !has_note(engine, kEngineBehavior, kBehaviorType, {kCompilesAtRunTime});
}

}  // namespace

Dnn::Dnn(driver::Stream stream) {
  cudnn::Handle handle = nullptr;
  check_dnn(cudnn::api().create(&handle));
  handle_.reset(handle);
  check_dnn(cudnn::api().set_stream(handle, stream));
}

Dnn::Plan Dnn::make_plan(const ConvolutionArgs& args) const {
  using namespace cudnn;
  if (!has_every_window(args.rows, args.x.size(2), args.y.size(2)) ||
      !has_every_window(args.columns, args.x.size(3), args.y.size(3))) {
    return {};
  }
  const std::int64_t most_bytes =
      kSpareDnnWorkspace + byte_size(args.x) + byte_size(args.weight) + byte_size(args.y);
  Plan plan;
  DnnDescriptors& owner = plan.descriptors;
  Descriptor graph =
      owner.build(kGraph, {{kGraphOperations, kDescriptorType, owner.convolution(args)},
                           {kGraphHandle, kHandleType, handle_.get()}});
  for (const int choice : {kInstantChoice, kFallbackChoice}) {
    for (Descriptor config : ranked_configs(owner, graph, choice)) {
      if (!is_suitable(owner, config, args.x.dtype())) continue;
      plan.execution = owner.build(kPlan, {{kPlanConfig, kDescriptorType, config},
                                           {kPlanHandle, kHandleType, handle_.get()}});
      if (plan.execution == nullptr) continue;
      std::int64_t count = 0;
      check_dnn(cudnn::api().descriptor_get(plan.execution, kPlanWorkspaceBytes, kIntegerType, 1,
                                            &count, &plan.workspace_bytes));
      if (plan.workspace_bytes <= most_bytes) return plan;
    }
  }
  return {};
}

const Dnn::Plan& Dnn::plan_for(const ConvolutionArgs& args) {
  PlanKey key{};
  auto next = key.begin();
  *next++ = static_cast<std::int64_t>(args.pass);
  *next++ = static_cast<std::int64_t>(args.x.dtype());
  *next++ = args.channels_last ? 1 : 0;
  for (const Window& window : {args.rows, args.columns}) {
    for (const std::int64_t value : {window.stride, window.padding, window.dilation})
      *next++ = value;
  }
  for (const Tensor* tensor : {&args.x, &args.weight, &args.y}) {
    next = std::ranges::copy(tensor->shape(), next).out;
    *next++ = DnnDescriptors::alignment_of(*tensor);
  }
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;
  if (plans_.size() == kMaxDnnPlans) plans_.clear();
  return plans_.emplace(key, make_plan(args)).first->second;
}

std::optional<std::int64_t> Dnn::workspace_bytes(const ConvolutionArgs& args) {
  const Plan& plan = plan_for(args);
  return plan.execution != nullptr ? std::optional(plan.workspace_bytes) : std::nullopt;
}

void Dnn::convolve(const ConvolutionArgs& args, void* workspace) {
  using namespace cudnn;
  void* const addresses[] = {args.x.data(), args.weight.data(), args.y.data()};
  DnnDescriptors owner;
  Descriptor operands = owner.build(kOperands, {{kOperandAddresses, kPointerType, addresses},
                                                {kOperandIds, kIntegerType, DnnDescriptors::kIds},
                                                {kOperandWorkspace, kPointerType, workspace}});
  if (operands == nullptr) fail("cuda: cuDNN refused a convolution's addresses");
  check_dnn(cudnn::api().execute(handle_.get(), plan_for(args).execution, operands));
}

}  // namespace wick::cuda
