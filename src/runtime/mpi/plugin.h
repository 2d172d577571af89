#pragma once

// What libwick_mpi.so gives wick, which itself knows nothing of MPI. Another layout needs another
// symbol.
namespace wick::mpi {

enum Type { kF32, kF64, kI32, kI64 };

/// Each call gives null, or what went wrong. Those that exchange data wait until they are done.
struct Plugin {
  const char* (*start)(int* rank, int* size);
  void (*finish)();
  /// Makes any wait give up, now and later. Any thread may call it.
  void (*abort)();
  const char* (*all_reduce)(void* data, int count, Type type);
  const char* (*all_gather)(const void* data, void* out, int bytes);
  const char* (*broadcast)(void* data, int bytes, int root);
};

inline constexpr const char* kPluginSymbol = "wick_mpi_plugin_1";

}  // namespace wick::mpi
