#pragma once

#include <atomic>

#include "wick/generator.h"

namespace wick::python {

/// One call's options, and the flag that ends it from another thread.
struct ReplySettings {
  GenerateOptions options;
  std::atomic<bool> is_cancelled = false;
};

}  // namespace wick::python
