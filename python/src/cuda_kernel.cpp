#include "wick/cuda_kernel.h"

#include "binding.h"
#include "core/fail.h"

namespace wick::python {

void bind_cuda_kernel(nb::module_& m) {
  const auto launch = [](const CudaKernel& kernel, const Tensors& inputs, const Tensors& outputs,
                         const std::vector<std::variant<std::int64_t, double>>& numbers,
                         const std::variant<std::int64_t, Sizes>& blocks, int threads,
                         int shared_bytes) {
    const Sizes grid = blocks.index() == 0 ? Sizes{std::get<0>(blocks)} : std::get<1>(blocks);
    CudaKernel::Launch shape{.threads = threads, .shared_bytes = shared_bytes};
    if (grid.size() > shape.blocks.size()) {
      fail("CudaKernel: blocks must have up to 3 sizes, but has {}", grid.size());
    }
    std::ranges::copy(grid, shape.blocks.begin());
    std::vector<Scalar> scalars;
    scalars.reserve(numbers.size());
    for (const auto& number : numbers) std::visit([&](auto x) { scalars.emplace_back(x); }, number);
    kernel(shape, inputs, outputs, scalars);
  };
  nb::class_<CudaKernel>(m, "CudaKernel",
                         "CUDA source with a function `run`, compiled when first called.")
      .def(nb::init<std::string, std::string>(), "name"_a, "source"_a)
      .def("__call__", launch, "inputs"_a, "outputs"_a, "numbers"_a = nb::tuple(), nb::kw_only(),
           "blocks"_a = 1, "threads"_a = 256, "shared_bytes"_a = 0, WithoutGil());
}

}  // namespace wick::python
