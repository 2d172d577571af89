#include "backends/cuda/streams.h"

#include "backends/cuda/backend.h"

namespace wick::cuda {
namespace {

CudaBackend::Locked locked_context(Device device) {
  return dynamic_cast<CudaBackend&>(Backend::of(device)).context();
}

}  // namespace

void* stream_of(Device device) { return locked_context(device)->gpu().stream(); }

void order_streams(Device device, void* earlier, void* later) {
  locked_context(device)->gpu().order_streams(earlier, later);
}

void drain_stream(Device device) { locked_context(device)->gpu().drain(); }

void synchronize_all_streams(Device device) {
  locked_context(device)->gpu().synchronize_all_streams();
}

}  // namespace wick::cuda
