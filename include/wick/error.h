#pragma once

#include <functional>
#include <stdexcept>
#include <string_view>

namespace wick {

/// Every failure in wick. The message names the op or file, what was found and what was expected.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Receives what is worth knowing but stops nothing, such as a context shortened to fit memory.
/// The library never prints, so warnings are dropped until a handler is set.
void set_warning_handler(std::function<void(std::string_view)> handler);

}  // namespace wick
