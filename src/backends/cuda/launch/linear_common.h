#pragma once

#include <string>

#include "backends/cuda/launch/common.h"

// What the launchers of linear layers share.
namespace wick::cuda::launch {

inline std::string_view activation_name(const LinearArgs& args) {
  if (!args.activation) return "Identity";
  const bool is_short = *args.activation == UnaryOp::gelu && args.out.dtype() != DType::f32;
  return is_short ? "ShortGelu" : function_name(*args.activation);
}

inline std::string epilogue_type(const LinearArgs& args) {
  return fmt::format("Epilogue<{}, {}, {}, {}>", args.x.dtype(), args.out.dtype(),
                     activation_name(args), args.gated);
}

inline EpilogueParams epilogue_params(const LinearArgs& args) {
  return {data_as<void>(args.bias), data_as<void>(args.residual), args.out.data(), args.out.size(0),
          args.out.size(1)};
}

/// For a layer without a norm. False if it does not suit that kernel.
bool try_activated_gemm(Context& context, const LinearArgs& args);

}  // namespace wick::cuda::launch
