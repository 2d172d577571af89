#pragma once

#include "wick/device.h"

// For sharing a GPU's memory with other libraries. Streams are the driver's handles.
namespace wick::cuda {

/// The stream on which wick queues its work.
void* stream_of(Device device);

/// What is queued on `later` from now on runs after what `earlier` holds now. The host goes on.
void order_streams(Device device, void* earlier, void* later);

/// Waits for wick's stream, and leaves a bad index to be thrown by a later read.
void drain_stream(Device device);

/// Waits for every stream of the GPU, wick's or not.
void synchronize_all_streams(Device device);

}  // namespace wick::cuda
