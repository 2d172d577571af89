#include "backends/cuda/index_faults.h"

#include <atomic>
#include <new>

#include "core/fail.h"

namespace wick::cuda {
namespace {

std::string_view name_of(IndexKind kind) {
  switch (kind) {
    case IndexKind::target: return "cross_entropy: target";
    case IndexKind::offset: return "attention: offset";
    case IndexKind::queries: return "attention: the number of queries";
    case IndexKind::keys: return "attention: the number of keys";
    case IndexKind::page: return "attention: page";
    default: return "index";
  }
}

}  // namespace

IndexFaults::IndexFaults(driver::Context context) {
  const driver::ContextScope scope(context);
  void* memory = nullptr;
  driver::check(driver::api().pinned_allocate(&memory, sizeof(IndexFault), 0),
                "allocate pinned host memory");
  record_ = new (memory) IndexFault{};
}

void IndexFaults::raise() const {
  const std::atomic_ref kind(record_->kind);
  if (kind.load(std::memory_order_acquire) == IndexKind::none) return;
  const IndexFault fault = *record_;
  kind.store(IndexKind::none, std::memory_order_release);
  fail("{}, in an op that was queued on the GPU earlier",
       fault.kind == IndexKind::divisor
           ? "integers cannot be divided by 0"
           : fmt::format("{} {} is out of range for a size of {}", name_of(fault.kind), fault.index,
                         fault.size));
}

}  // namespace wick::cuda
