#include "backends/cpu/operations.h"

// These fusions save a GPU launches. The host gains nothing from them.
namespace wick::cpu {

bool gated_norm(const GatedNormArgs& /*args*/) { return false; }
bool decode_attention(const DecodeAttentionArgs& /*args*/) { return false; }
bool cache_latents(const CacheLatentsArgs& /*args*/) { return false; }

}  // namespace wick::cpu
