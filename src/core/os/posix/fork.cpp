#include "core/os/fork.h"

#include <pthread.h>

namespace wick::os {

void on_fork(const ForkHandlers& handlers) {
  ::pthread_atfork(handlers.before, handlers.in_parent, handlers.in_child);
}

}  // namespace wick::os
