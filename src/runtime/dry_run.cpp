#include "runtime/dry_run.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "core/arithmetic.h"
#include "core/backend.h"
#include "core/fail.h"
#include "core/tensor_impl.h"

namespace wick {

struct DryRun::Tally {
  explicit Tally(Device device) : like(Backend::of(device)) {}

  Backend& like;
  /// Tensors may be freed on any thread.
  std::atomic<std::int64_t> allocated = 0;
  std::int64_t peak = 0;
  /// Beyond any process's address space, so that the host faults if it touches one.
  std::uintptr_t next_address = std::uintptr_t{1} << 60;

  // Within `measure`.
  bool is_in_step = false;
  Cost cost;
  std::map<const void*, std::int64_t> tables;
  std::set<const void*> multiplied, written_caches;
};

namespace {

thread_local std::shared_ptr<DryRun::Tally> current_tally;

DryRun::Tally& tally() {
  if (!current_tally) fail("a tensor of a model's dry run was used after it, or on another thread");
  return *current_tally;
}

class CountingBackend final : public Backend {
 public:
  std::string name() const override { return "dry-run"; }
  std::string description() const override { return "a device that only counts"; }
  bool supports(DType dtype) const override {
    return dtype != DType::f64 || tally().like.supports(dtype);
  }
  DType compute_dtype(DType stored) const override { return tally().like.compute_dtype(stored); }
  DType weight_dtype(DType stored, DType compute) const override {
    return tally().like.weight_dtype(stored, compute);
  }

  std::shared_ptr<void> allocate(std::int64_t bytes) override {
    constexpr std::int64_t kMostBytes = std::int64_t{1} << 56;
    DryRun::Tally& own = tally();
    if (bytes > kMostBytes - own.allocated) {
      fail("not enough memory: the model needs more than {}", format_bytes(kMostBytes));
    }
    own.peak = std::max(own.peak, own.allocated += bytes);
    const std::uintptr_t address =
        std::exchange(own.next_address, own.next_address + round_up(bytes + 1, std::int64_t{64}));
    return {reinterpret_cast<void*>(address),
            [owner = current_tally, bytes](void*) { owner->allocated -= bytes; }};
  }
  std::int64_t free_memory() override { return tally().like.free_memory(); }

  void upload(const void*, void*, std::int64_t) override {
    if (!tally().is_in_step) return;
    fail(
        "the model makes a tensor from values on the host within a step, which cannot be captured; "
        "make it in the constructor");
  }
  void download(const void*, void* target, std::int64_t bytes) override {
    if (tally().is_in_step) {
      fail(
          "the model reads a tensor's values on the host within a step, which cannot be captured; "
          "decide on the device instead, as `where` does");
    }
    std::memset(target, 0, bytes);
  }
  void synchronize() override {}

  Tensor pack(const Tensor& weight) override {
    if (!is_quantized(weight.dtype())) return {};
    Tensor packed = Tensor::empty(weight.shape(), weight.dtype(), device());
    freeze(packed);
    TensorImpl::of(packed).storage->packed = true;
    return packed;
  }
  std::int64_t expert_bytes(const Tensor& experts) const override {
    return tally().like.expert_bytes(experts);
  }
  bool run_user_kernel(const UserKernelArgs&) override { return true; }

#define WICK_PRIMITIVE(name, Args) \
  void name(const Args& args) override { count(args); }
#define WICK_FUSED(name, Args) \
  bool name(const Args& args) override { return count(args); }
  WICK_PRIMITIVE_KERNELS(WICK_PRIMITIVE)
  WICK_FUSED_KERNELS(WICK_FUSED)
#undef WICK_PRIMITIVE
#undef WICK_FUSED

 private:
  /// Most kernels need nothing but their outputs.
  static bool count(const auto& /*args*/) { return true; }

  static void count(const IndexSelectArgs& args) {
    if (is_frozen(args.x)) tally().tables[args.x.data()] = byte_size(args.x);
  }
  static bool count(const RotaryArgs& args) {
    if (tally().is_in_step && !tally().written_caches.insert(args.key_cache.data()).second) {
      fail(
          "the model runs one Attention twice in a step, which overwrites its keys; give each use "
          "an Attention of its own");
    }
    return true;
  }
  /// The two kernels that it joins take more.
  static bool count(const DecodeAttentionArgs& /*args*/) { return false; }

  /// These two take more in stages, as the host runs them.
  static bool count(const GatedNormArgs& /*args*/) { return false; }
  static bool count(const CacheLatentsArgs& /*args*/) { return false; }

  // A backend may keep what lies between the stages of these.

  bool count(const LinearArgs& args) {
    std::int64_t columns = args.x.size(1);
    for (const Tensor& weight : args.weights) {
      tally().multiplied.insert(weight.data());
      if (args.gated || args.activation) columns += weight.size(0);
    }
    allocate(byte_size({args.x.size(0), columns}, args.x.dtype()));
    return true;
  }
  bool count(const LinearAttentionArgs& args) {
    // A GPU keeps a row of two 16-bit matrices over a chunk of 64 tokens, and a few scales.
    constexpr std::int64_t kFloats = 68;
    allocate(byte_size({args.v.size(0), args.v.size(1), kFloats}, DType::f32));
    return true;
  }
  bool count(const LoraArgs& args) {
    // A GPU keeps a partial sum for each so many inputs.
    constexpr std::int64_t kSummedDepth = 1024;
    const std::int64_t sums = ceil_div(args.layer.x.size(1), kSummedDepth);
    const std::int64_t rank = std::ranges::max(args.loras, {}, &fast::LoraStack::max_rank).max_rank;
    allocate(byte_size({args.layer.x.size(0), sums, std::ssize(args.loras), rank}, DType::f32));
    return true;
  }
  static void count_experts(const Tensor& stack, const Tensor& chosen) {
    if (chosen.size(1) >= stack.size(0)) return;  // No matrix is ever idle.
    DryRun::Cost& cost = tally().cost;
    cost.expert_bytes += byte_size(stack);
    cost.active_share = static_cast<double>(chosen.size(1)) / static_cast<double>(stack.size(0));
  }
  bool count(const GroupedLinearArgs& args) {
    count_experts(args.weights, args.experts);
    allocate(byte_size({args.out.size(0), args.x.size(1) + args.out.size(1)}, DType::f32));
    return true;
  }
  bool count(const ExpertsArgs& args) {
    if (args.norm != nullptr) return false;
    const Tensor& chosen = args.routing.experts;
    const fast::Mixture& mixture = args.mixture;
    for (const Tensor& stack : {mixture.gate, mixture.up, mixture.down}) {
      if (stack.defined()) count_experts(stack, chosen);
    }
    allocate(byte_size({chosen.numel(), 3 * mixture.up.size(1) + 2 * args.x.size(1)}, DType::f32));
    return true;
  }
};

}  // namespace

DryRun::DryRun(Device like)
    : tally_(std::make_shared<Tally>(like)), outer_(std::exchange(current_tally, tally_)) {}
DryRun::~DryRun() { current_tally = outer_; }

Device DryRun::device() const {
  // Like every device, it stays open: a model's tensors may outlive the run.
  static auto* const backend = new CountingBackend;
  return backend->device();
}

std::int64_t DryRun::allocated_bytes() const { return tally_->allocated; }

DryRun::Cost DryRun::measure(const std::function<void()>& step) const {
  Tally& own = *tally_;
  const std::int64_t before = own.peak = own.allocated;
  own.cost = {};
  own.tables.clear();
  own.multiplied.clear();
  own.written_caches.clear();
  own.is_in_step = true;
  step();
  own.is_in_step = false;
  own.cost.peak_bytes = own.peak - before;
  for (const auto& [table, bytes] : own.tables) {
    if (!own.multiplied.contains(table)) own.cost.lookup_bytes += bytes;
  }
  return own.cost;
}

}  // namespace wick
