#include "core/fail.h"
#include "cpu/operations.h"

namespace wick::cpu {

void attention_backward(const AttentionBackwardArgs& /*args*/) {
  fail("attention_backward: there is no CPU kernel for it yet");
}

}  // namespace wick::cpu
