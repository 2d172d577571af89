#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "wick/device.h"

// What the layers above need of particular backends, beyond what Backend answers.
namespace wick {

/// Whether "auto" would try a GPU, usable or not.
bool has_gpu();
/// Throws if the driver cannot say.
int gpu_count();

/// How many passes of convolutions a device has handed to cuDNN.
std::int64_t cudnn_calls(Device device);

/// Calls body(begin, end) on ranges that cover [0, count), on all of the CPU's threads. `work` is
/// how many elements an item reads.
void in_parallel(std::int64_t count, std::int64_t work,
                 const std::function<void(std::int64_t, std::int64_t)>& body);
/// Compares on all of the CPU's threads.
bool are_equal(std::span<const std::byte> a, std::span<const std::byte> b);

}  // namespace wick
