#include <chrono>
#include <mutex>
#include <utility>

#include "backends/cuda/api/nccl.h"
#include "backends/cuda/backend.h"
#include "backends/cuda/cuda.h"
#include "core/fail.h"
#include "core/tensor_impl.h"

namespace wick::cuda {
namespace {

void check_nccl(nccl::Result result, std::string_view action) {
  if (result == 0) return;
  fail("cuda: NCCL could not {}: {}. {}", action, nccl::api().get_error_string(result),
       escape_controls(nccl::api().last_error(nullptr)));
}

int nccl_type(DType dtype) {
  switch (dtype) {
    case DType::f16: return nccl::kF16;
    case DType::bf16: return nccl::kBf16;
    case DType::f64: return nccl::kF64;
    case DType::i32: return nccl::kI32;
    case DType::i64: return nccl::kI64;
    default: return nccl::kF32;
  }
}

class NcclCollectives final : public Collectives {
 public:
  NcclCollectives(CudaBackend& backend, const nccl::Id& id, int rank, int size)
      : backend_(backend) {
    backend_.context()->call_library([&](void* /*stream*/) {
      check_nccl(nccl::api().join(&communicator_, size, id, rank), "join the ranks");
    });
  }
  ~NcclCollectives() override {
    if (communicator_) nccl::api().destroy(communicator_);
  }
  NcclCollectives(const NcclCollectives&) = delete;
  NcclCollectives& operator=(const NcclCollectives&) = delete;

  void all_reduce(const Tensor& x) override {
    queue(nccl::api().all_reduce, x.data(), x.data(), x.numel(), nccl_type(x.dtype()), nccl::kSum);
  }

  void all_gather(const Tensor& x, const Tensor& out) override {
    queue(nccl::api().all_gather, x.data(), out.data(), byte_size(x), nccl::kU8);
  }

  void broadcast(const Tensor& x, int root) override {
    queue(nccl::api().broadcast, x.data(), x.data(), byte_size(x), nccl::kU8, root);
  }

  std::string fault() override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    nccl::Result result = 0;
    if (lock && communicator_) nccl::api().async_error(communicator_, &result);
    return result == 0 ? "" : fmt::format("NCCL: {}", nccl::api().get_error_string(result));
  }

  void abort() override {
    // A call that keeps the lock for longer is waiting for a lost rank, and only this can end it.
    const std::unique_lock lock(mutex_, std::chrono::seconds(1));
    if (const nccl::Communicator ended = std::exchange(communicator_, nullptr)) {
      nccl::api().abort(ended);
    }
  }

 private:
  void queue(auto* function, auto... arguments) {
    backend_.context()->call_library([&](void* stream) {
      const std::lock_guard lock(mutex_);
      if (!communicator_) fail("cuda: the other ranks were lost");
      check_nccl(function(arguments..., communicator_, static_cast<nccl::Stream>(stream)),
                 "queue an exchange");
    });
  }

  CudaBackend& backend_;
  std::timed_mutex mutex_;
  nccl::Communicator communicator_ = nullptr;
};

}  // namespace

void require_collectives() { nccl::api(); }

std::string new_collectives_id() {
  nccl::Id id{};
  check_nccl(nccl::api().create_id(&id), "start");
  return {id.bytes.data(), id.bytes.size()};
}

std::unique_ptr<Collectives> open_collectives(Backend& gpu, std::string_view id, int rank,
                                              int size) {
  nccl::Id parsed{};
  id.copy(parsed.bytes.data(), parsed.bytes.size());
  return std::make_unique<NcclCollectives>(dynamic_cast<CudaBackend&>(gpu), parsed, rank, size);
}

}  // namespace wick::cuda
