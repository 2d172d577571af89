#pragma once

#include "core/blocks.h"
#include "wick/dtype.h"

namespace wick {

/// Calls `visit` with the description of a quantized dtype.
template <typename Visit>
decltype(auto) with_block_format(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::q4_0: return visit(blocks::q4_0{});
    case DType::q4_1: return visit(blocks::q4_1{});
    case DType::q5_0: return visit(blocks::q5_0{});
    case DType::q5_1: return visit(blocks::q5_1{});
    case DType::q8_0: return visit(blocks::q8_0{});
    case DType::q2_k: return visit(blocks::q2_k{});
    case DType::q3_k: return visit(blocks::q3_k{});
    case DType::q4_k: return visit(blocks::q4_k{});
    case DType::q5_k: return visit(blocks::q5_k{});
    case DType::q6_k: return visit(blocks::q6_k{});
    case DType::iq4_nl: return visit(blocks::iq4_nl{});
    default: return visit(blocks::mxfp4{});
  }
}

}  // namespace wick
