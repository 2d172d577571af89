#include "backends/cuda/blas.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "core/fail.h"

// cuBLASLt's matrices are column-major, so it is asked for outᵀ = bᵀ × aᵀ.
namespace wick::cuda {
namespace {

namespace lt = cublas_lt;

constexpr std::size_t kMaxPlans = 4096;

void check_blas(lt::Status status) {
  if (status != 0) fail("cuda: cuBLASLt failed: {}", lt::api().get_status_string(status));
}

struct DescriptorDeleter {
  void operator()(lt::Operation operation) const { lt::api().operation_destroy(operation); }
  void operator()(lt::Layout layout) const { lt::api().layout_destroy(layout); }
  void operator()(lt::Preference preference) const { lt::api().preference_destroy(preference); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, DescriptorDeleter>;

template <typename Handle, typename... Parameters, typename... Arguments>
Owned<Handle> create(lt::Status (*function)(Handle*, Parameters...), Arguments... arguments) {
  Handle handle = nullptr;
  check_blas(function(&handle, arguments...));
  return Owned<Handle>(handle);
}

template <typename Setter, typename Descriptor, typename Value>
void set(Setter setter, const Descriptor& descriptor, int attribute, Value value) {
  check_blas(setter(descriptor.get(), attribute, static_cast<const void*>(&value), sizeof(value)));
}

int type_code(DType dtype) {
  if (dtype == DType::f32) return lt::kF32;
  return dtype == DType::f16 ? lt::kF16 : lt::kBF16;
}

bool is_row_major(const MatrixRef& matrix, std::int64_t columns) {
  return matrix.column_stride == 1 && matrix.row_stride >= columns;
}

Owned<lt::Layout> layout_of(const MatrixRef& matrix, DType dtype, std::int64_t rows,
                            std::int64_t columns, std::int64_t batch) {
  auto layout =
      is_row_major(matrix, columns)
          ? create(lt::api().layout_create, type_code(dtype), columns, rows, matrix.row_stride)
          : create(lt::api().layout_create, type_code(dtype), rows, columns, matrix.column_stride);
  if (batch > 1) {
    set(lt::api().layout_set, layout, lt::kBatchCount, static_cast<std::int32_t>(batch));
    set(lt::api().layout_set, layout, lt::kBatchStride, std::int64_t{matrix.batch_stride});
  }
  return layout;
}

/// Up to 16 bytes, which is the most that any kernel asks for.
std::uint32_t alignment_of(const void* data, std::int64_t batch_bytes) {
  const auto bits = reinterpret_cast<std::uintptr_t>(data) | batch_bytes | 16;
  return 1U << std::countr_zero(bits);
}

/// Of cuBLASLt's A, B, C and D. The bias is read as D is written, and has no setting of its own.
std::array<std::uint32_t, 4> alignments(const Product& product) {
  const MatmulParams& p = product.params;
  const auto of = [&](const void* data, const MatrixRef& matrix, DType dtype) {
    return alignment_of(data, p.batch > 1 ? matrix.batch_stride * size_of(dtype) : 0);
  };
  return {of(p.b.data, p.b, product.input), of(p.a.data, p.a, product.input),
          of(p.addend, p.out, product.output),
          std::min(of(p.out.data, p.out, product.output), alignment_of(p.bias, 0))};
}

}  // namespace

struct Blas::Plan {
  Plan(lt::Handle handle, const Product& product) {
    const MatmulParams& p = product.params;
    operation = create(lt::api().operation_create, lt::kComputeF32, lt::kF32);
    set(lt::api().operation_set, operation, lt::kTransposeA, std::int32_t{!is_row_major(p.b, p.n)});
    set(lt::api().operation_set, operation, lt::kTransposeB, std::int32_t{!is_row_major(p.a, p.k)});
    if (p.bias != nullptr) {
      set(lt::api().operation_set, operation, lt::kEpilogue, lt::kAddBias);
      set(lt::api().operation_set, operation, lt::kBiasPointer, p.bias);
    }
    a = layout_of(p.a, product.input, p.m, p.k, p.batch);
    b = layout_of(p.b, product.input, p.k, p.n, p.batch);
    out = layout_of(p.out, product.output, p.m, p.n, p.batch);

    const auto preference = create(lt::api().preference_create);
    set(lt::api().preference_set, preference, lt::kMaxWorkspaceBytes,
        std::uint64_t{kWorkspaceBytes});
    // Partial sums stay in f32.
    set(lt::api().preference_set, preference, lt::kReductionSchemeMask, lt::kReduceInComputeType);
    int attribute = lt::kMinAlignmentA;
    for (const std::uint32_t bytes : alignments(product)) {
      set(lt::api().preference_set, preference, attribute++, bytes);
    }
    lt::Heuristic best{};
    int found = 0;
    lt::api().heuristic(handle, operation.get(), b.get(), a.get(), out.get(), out.get(),
                        preference.get(), 1, &best, &found);
    if (found > 0) algorithm = best.algorithm;
  }

  Owned<lt::Operation> operation;
  Owned<lt::Layout> a, b, out;
  std::optional<lt::Algorithm> algorithm;
};

Blas::Blas() {
  lt::Handle handle = nullptr;
  check_blas(lt::api().create(&handle));
  handle_.reset(handle);
  void* workspace = nullptr;
  driver::check(driver::api().memory_allocate(&workspace, kWorkspaceBytes),
                "allocate cuBLASLt's workspace");
  workspace_.reset(workspace);
}

Blas::~Blas() = default;

const Blas::Plan& Blas::plan_for(const Product& product) {
  const MatmulParams& p = product.params;
  const PlanKey key = {p.batch,
                       p.m,
                       p.n,
                       p.k,
                       p.a.batch_stride,
                       p.a.row_stride,
                       p.a.column_stride,
                       p.b.batch_stride,
                       p.b.row_stride,
                       p.b.column_stride,
                       p.out.batch_stride,
                       p.out.row_stride,
                       type_code(product.input),
                       type_code(product.output),
                       p.bias != nullptr};
  const std::pair lookup(key, alignments(product));
  if (const auto known = plans_.find(lookup); known != plans_.end()) return *known->second;
  if (plans_.size() == kMaxPlans) plans_.clear();
  return *plans_.emplace(lookup, std::make_unique<Plan>(handle_.get(), product)).first->second;
}

bool Blas::multiply(const Product& product, driver::Stream stream) {
  const MatmulParams& p = product.params;
  const Plan& plan = plan_for(product);
  if (!plan.algorithm) return false;
  if (p.bias != nullptr) set(lt::api().operation_set, plan.operation, lt::kBiasPointer, p.bias);
  const float alpha = 1;
  const float beta = p.addend != nullptr ? 1 : 0;
  check_blas(lt::api().matmul(
      handle_.get(), plan.operation.get(), &alpha, p.b.data, plan.b.get(), p.a.data, plan.a.get(),
      &beta, p.addend != nullptr ? p.addend : p.out.data, plan.out.get(), p.out.data,
      plan.out.get(), &*plan.algorithm, workspace_.get(), kWorkspaceBytes, stream));
  return true;
}

}  // namespace wick::cuda
