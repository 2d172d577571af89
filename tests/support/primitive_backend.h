#pragma once

#include <cstdint>

#include "wick/device.h"

namespace wick::test {

/// A device with the least that a backend may have: memory and the primitive kernels, without f64
/// and block formats. It computes as the CPU does, but the host faults on its addresses.
Device primitive_device();

/// How many uploads and downloads it has done so far.
std::int64_t primitive_transfers();

}  // namespace wick::test
