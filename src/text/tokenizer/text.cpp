#include "text/tokenizer/text.h"

#include "core/fail.h"

namespace wick::tokenization {

void fail_overgrown() {
  fail(
      "tokenizer: its rules grow the text past the limit of {} times its size, or {}; check the "
      "Replace rules in tokenizer.json",
      kMaxGrowth, format_bytes(kMaxTextBytes));
}

}  // namespace wick::tokenization
