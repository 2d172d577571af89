#include "support/primitive_backend.h"

#include <atomic>
#include <cstring>

#include "core/backend.h"
#include "core/fail.h"
#include "core/tensor_impl.h"

namespace wick::test {
namespace {

/// Takes an address of the host beyond its address space, and back.
void* flipped(const void* address) {
  return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(address) ^ std::uintptr_t{1}
                                                                                 << 54);
}

class PrimitiveBackend final : public Backend {
 public:
  std::string name() const override { return "primitive:0"; }

  std::shared_ptr<void> allocate(std::int64_t bytes) override {
    std::shared_ptr<void> memory = host_.allocate(bytes);
    return {memory, flipped(memory.get())};
  }
  std::int64_t free_memory() override { return std::int64_t{1} << 30; }
  void upload(const void* source, void* target, std::int64_t bytes) override {
    ++transfers;
    std::memcpy(flipped(target), source, bytes);
  }
  void download(const void* source, void* target, std::int64_t bytes) override {
    ++transfers;
    std::memcpy(target, flipped(source), bytes);
  }
  void synchronize() override {}

  void copy(const CopyArgs& a) override { host_.copy({seen(a.x), seen(a.out)}); }
  void fill(const FillArgs& a) override { host_.fill({a.start, a.step, seen(a.out)}); }
  void fill_normal(const FillNormalArgs& a) override {
    host_.fill_normal({a.seed, a.deviation, seen(a.out)});
  }
  void fill_uniform(const FillUniformArgs& a) override {
    host_.fill_uniform({a.seed, seen(a.out)});
  }
  void unary(const UnaryArgs& a) override { host_.unary({a.op, seen(a.x), seen(a.out)}); }
  void binary(const BinaryArgs& a) override {
    host_.binary({a.op, seen(a.a), seen(a.b), seen(a.out)});
  }
  void where(const WhereArgs& a) override {
    host_.where({seen(a.condition), seen(a.a), seen(a.b), seen(a.out)});
  }
  void reduce(const ReduceArgs& a) override { host_.reduce({a.op, seen(a.x), seen(a.out)}); }
  void cumsum(const CumsumArgs& a) override { host_.cumsum({seen(a.x), seen(a.out)}); }
  void argsort(const ArgsortArgs& a) override {
    host_.argsort({seen(a.x), a.descending, seen(a.indices)});
  }
  void index_select(const IndexSelectArgs& a) override {
    host_.index_select({seen(a.x), seen(a.index), seen(a.out)});
  }
  void gather(const IndexedArgs& a) override {
    host_.gather({seen(a.table), a.dim, seen(a.index), seen(a.values)});
  }
  void scatter(const IndexedArgs& a) override {
    host_.scatter({seen(a.table), a.dim, seen(a.index), seen(a.values), a.add});
  }
  void matmul(const MatmulArgs& a) override { host_.matmul({seen(a.a), seen(a.b), seen(a.out)}); }
  void pool(const PoolArgs& a) override {
    host_.pool({seen(a.x), seen(a.y), seen(a.places), a.rows, a.columns, a.backward});
  }

  std::atomic<std::int64_t> transfers = 0;

 private:
  /// The same elements, as a tensor of the host.
  Tensor seen(const Tensor& x) {
    if (!x.defined()) return x;
    if (x.device() != device() || !supports(x.dtype())) {
      fail("a kernel of {} got {} on {}", name(), x.dtype(), x.device().name());
    }
    return wrap_memory({std::shared_ptr<void>(), flipped(x.data())}, x.shape(), x.strides(),
                       x.dtype(), Device::cpu());
  }

  Backend& host_ = Backend::of(Device::cpu());
};

PrimitiveBackend& primitive_backend() {
  static PrimitiveBackend backend;
  return backend;
}

}  // namespace

Device primitive_device() { return primitive_backend().device(); }
std::int64_t primitive_transfers() { return primitive_backend().transfers; }

}  // namespace wick::test
