#include "wick/device.h"

#include "core/backend.h"

// Devices are opened in runtime/, the one folder that knows every backend.
namespace wick {

bool Device::is_cpu() const { return backend_->is_host(); }
std::string Device::name() const { return backend_->name(); }
void Device::synchronize() const { backend_->synchronize(); }

}  // namespace wick
