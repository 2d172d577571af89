#pragma once

#include <string>

#include "cuda/launch/common.h"

// What the launchers of linear layers share.
namespace wick::cuda::launch {

inline std::string epilogue_type(const LinearArgs& args) {
  return fmt::format("Epilogue<{}, {}, {}, {}>", args.x.dtype(), args.out.dtype(),
                     args.activation ? function_name(*args.activation) : "Identity", args.gated);
}

inline EpilogueParams epilogue_params(const LinearArgs& args) {
  return {data_as<void>(args.bias), data_as<void>(args.residual), args.out.data(), args.out.size(0),
          args.out.size(1)};
}

}  // namespace wick::cuda::launch
