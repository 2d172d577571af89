#include <nanobind/stl/tuple.h>

#include <list>

#include "binding.h"
#include "wick/c_api.h"
#include "wick/error.h"

// The C API's attention for wick/flash_attn. It sees PyTorch's tensors only as addresses and sizes.
namespace wick::python {
namespace {

/// The address, the C API's dtype, the shape, the strides, and the GPU's index or -1.
using Description = std::tuple<std::uintptr_t, int, Sizes, Sizes, int>;
using OptionalDescription = std::optional<Description>;

/// Holds the descriptors of one call. They refer to their descriptions.
class Descriptors {
 public:
  const wick_tensor* operator()(const Description& description) {
    const auto& [address, dtype, shape, strides, gpu] = description;
    return &made_.emplace_back(wick_tensor{.data = reinterpret_cast<void*>(address),
                                           .dtype = dtype,
                                           .rank = static_cast<std::int32_t>(shape.size()),
                                           .shape = shape.data(),
                                           .strides = strides.data(),
                                           .device_type = gpu < 0 ? WICK_CPU : WICK_CUDA,
                                           .device_index = std::max(gpu, 0)});
  }
  const wick_tensor* operator()(const OptionalDescription& description) {
    return description ? (*this)(*description) : nullptr;
  }

 private:
  std::list<wick_tensor> made_;
};

void check_status(wick_status status) {
  if (status != WICK_OK) throw Error(wick_last_error());
}

/// `tensors` are q, k, v, out and log_sum_exp. Four gradients after them ask for the backward pass.
void attend_in_place(const std::vector<Description>& tensors, std::uintptr_t stream, float scale,
                     bool causal, std::int64_t window_left, std::int64_t window_right,
                     float softcap, std::int64_t max_queries,
                     const OptionalDescription& alibi_slopes,
                     const OptionalDescription& query_offsets,
                     const OptionalDescription& key_offsets, const OptionalDescription& key_lengths,
                     const OptionalDescription& block_table) {
  constexpr std::size_t kForwardTensors = 5;
  Descriptors describe;
  const wick_attention_options options{.size = sizeof(wick_attention_options),
                                       .causal = causal ? 1 : 0,
                                       .scale = scale,
                                       .softcap = softcap,
                                       .window_left = window_left,
                                       .window_right = window_right,
                                       .max_queries = max_queries,
                                       .alibi_slopes = describe(alibi_slopes),
                                       .query_offsets = describe(query_offsets),
                                       .key_offsets = describe(key_offsets),
                                       .key_lengths = describe(key_lengths),
                                       .block_table = describe(block_table)};
  const auto at = [&](std::size_t i) { return describe(tensors.at(i)); };
  void* const queue = reinterpret_cast<void*>(stream);
  check_status(tensors.size() == kForwardTensors
                   ? wick_attention(at(0), at(1), at(2), &options, at(3), at(4), queue)
                   : wick_attention_backward(at(0), at(1), at(2), &options, at(3), at(4), at(5),
                                             at(6), at(7), at(8), queue));
}

}  // namespace

void bind_flash_attn(nb::module_& m) {
  m.def("_attend_in_place", &attend_in_place, "tensors"_a, "stream"_a, "scale"_a, "causal"_a,
        "window_left"_a, "window_right"_a, "softcap"_a, "max_queries"_a, "alibi_slopes"_a.none(),
        "query_offsets"_a.none(), "key_offsets"_a.none(), "key_lengths"_a.none(),
        "block_table"_a.none(), WithoutGil());
}

}  // namespace wick::python
