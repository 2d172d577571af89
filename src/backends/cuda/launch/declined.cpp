#include "backends/cuda/launch/launchers.h"

// The fused ops that have no kernel here, and run in their composed forms.
namespace wick::cuda::launch {

bool choose_keys(Context& /*context*/, const ChooseKeysArgs& /*args*/) { return false; }

}  // namespace wick::cuda::launch
