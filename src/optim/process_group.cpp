#include <map>
#include <unordered_set>

#include "core/fail.h"
#include "core/tensor_impl.h"
#include "nn/registry.h"
#include "runtime/ranks.h"
#include "wick/autograd.h"
#include "wick/distributed.h"
#include "wick/ops.h"

namespace wick {
namespace {

/// Large enough that an exchange's latency does not show, and small beside a model.
constexpr std::int64_t kBucketBytes = 32 << 20;

SharedRanks join_ranks(std::string_view device) {
  const std::optional<Placement> placement = Placement::from_environment();
  if (!placement) return nullptr;
  auto ranks = std::make_shared<Ranks>(*placement);
  try {
    ranks->open(device);
  } catch (const Error& error) {
    ranks->fail_all(error.what());
    throw;
  }
  return ranks;
}

void check_exchanged(std::string_view op, const Tensor& x, Device device) {
  if (x.device() != device) {
    fail("{}: the tensor is on {}, but this rank's device is {}", op, x.device().name(),
         device.name());
  }
  if (is_quantized(x.dtype())) fail("{}: cannot exchange {}", op, x.dtype());
}

/// Lets `exchange` change a contiguous copy. Writing that back is checked as any change in place.
void exchange_in_place(const Tensor& x, const std::function<void(const Tensor&)>& exchange) {
  if (x.numel() == 0) return;
  const NoGrad unrecorded;
  const Tensor copy = Tensor::empty(x.shape(), x.dtype(), x.device());
  copy.copy_(x);
  exchange(copy);
  x.copy_(copy);
}

void average_bucket(Ranks& ranks, const Tensors& gradients) {
  Tensors flat;
  for (const Tensor& gradient : gradients) flat.push_back(gradient.flatten());
  const Tensor joined = cat(flat) / ranks.size();  // The sum might not fit f16.
  if (joined.numel() > 0) ranks.all_reduce(joined);
  for (std::int64_t start = 0; const Tensor& gradient : gradients) {
    gradient.copy_(joined.narrow(0, start, gradient.numel()).view(gradient.shape()));
    start += gradient.numel();
  }
}

/// Models that start apart stay apart, however their gradients are averaged. Random initial values
/// differ in every element, so a few of each parameter tell.
void check_replicas_agree(const ProcessGroup& group, const Tensors& parameters) {
  constexpr std::int64_t kSampled = 8;
  Tensors samples = {zeros({1}, DType::f64, group.device())};
  for (const Tensor& parameter : parameters) {
    if (!parameter.requires_grad()) continue;
    samples.push_back(parameter.flatten().slice(0, 0, kSampled).to(DType::f64));
  }
  const Tensor gathered = group.all_gather(cat(samples));
  if (any(lt(amin(gathered, 0), amax(gathered, 0))).item<bool>()) {
    fail(
        "average_gradients: the ranks' parameters differ; broadcast them first, or give all ranks "
        "one seed");
  }
}

}  // namespace

ProcessGroup::ProcessGroup(std::string_view device)
    : ranks_(join_ranks(device)), device_(ranks_ ? ranks_->device() : Device::open(device)) {}

int ProcessGroup::rank() const { return ranks_ ? ranks_->rank() : 0; }
int ProcessGroup::size() const { return ranks_ ? ranks_->size() : 1; }

void ProcessGroup::all_reduce(const Tensor& x) const {
  check_exchanged("all_reduce", x, device_);
  if (const DType dtype = x.dtype();
      !fits_f32(dtype) && dtype != DType::f64 && dtype != DType::i32 && dtype != DType::i64) {
    fail("all_reduce: expected f16, bf16, f32, f64, i32 or i64, but got {}", dtype);
  }
  if (ranks_) exchange_in_place(x, [&](const Tensor& copy) { ranks_->all_reduce(copy); });
}

Tensor ProcessGroup::all_gather(const Tensor& x) const {
  check_exchanged("all_gather", x, device_);
  const Tensor plain = x.detach();
  return ranks_ ? ranks_->all_gather(plain.contiguous()) : stack({plain});
}

void ProcessGroup::broadcast(const Tensor& x, int root) const {
  check_exchanged("broadcast", x, device_);
  if (root < 0 || root >= size()) {
    fail("broadcast: the root must be from 0 to {}, but is {}", size() - 1, root);
  }
  if (ranks_) exchange_in_place(x, [&](const Tensor& copy) { ranks_->broadcast(copy, root); });
}

void ProcessGroup::average_gradients(const Tensors& parameters) const {
  for (const Tensor& parameter : parameters)
    check_exchanged("average_gradients", parameter, device_);
  if (!ranks_) return;
  struct Bucket {
    Tensors gradients;
    std::int64_t bytes = 0;
  };
  const NoGrad unrecorded;
  if (!has_compared_parameters_) check_replicas_agree(*this, parameters);
  has_compared_parameters_ = true;
  std::map<DType, Bucket> buckets;
  std::unordered_set<nn::Identity> seen;
  for (const Tensor& parameter : parameters) {
    if (!parameter.requires_grad() || !seen.insert(nn::identity(parameter)).second) continue;
    if (!parameter.grad().defined()) parameter.set_grad(zeros_like(parameter));
    Bucket& bucket = buckets[parameter.dtype()];
    bucket.bytes += byte_size(bucket.gradients.emplace_back(parameter.grad()));
    if (bucket.bytes >= kBucketBytes) average_bucket(*ranks_, std::exchange(bucket, {}).gradients);
  }
  for (const auto& [dtype, bucket] : buckets) {
    if (!bucket.gradients.empty()) average_bucket(*ranks_, bucket.gradients);
  }
  // An exchange that was given up leaves any values, which no optimizer may see.
  device_.synchronize();
  ranks_->check();
}

}  // namespace wick
