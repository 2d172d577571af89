#include "core/os/fork.h"

namespace wick::os {

// Windows does not fork.
void on_fork(const ForkHandlers& /*handlers*/) {}

}  // namespace wick::os
