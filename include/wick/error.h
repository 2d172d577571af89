#pragma once

#include <functional>
#include <stdexcept>
#include <string_view>

#include "wick/export.h"

namespace wick {

/// Every failure in wick. The message names the op or file, what was found and what was expected.
/// When the host runs out of memory, std::bad_alloc may be thrown instead.
class WICK_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Receives what is worth knowing but stops nothing, such as a context shortened to fit memory.
/// The library never prints, so warnings are dropped until a handler is set.
/// The handler may be called on any thread.
WICK_API void set_warning_handler(std::function<void(std::string_view)> handler);

}  // namespace wick
