#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/backend.h"
#include "core/collectives.h"

// What the rest of wick knows of the CUDA backend.
namespace wick::cuda {

/// Whether this machine seems to have an NVIDIA GPU, usable or not.
bool gpu_present();

/// The backend of a GPU, opened on first use and kept. Throws with the cause and its remedy.
Backend& open_gpu(int index);

/// How many GPUs the driver shows. Throws if it cannot say.
int gpu_count();
/// The same in all processes of a machine, whichever GPUs each is shown.
std::string bus_address(int index);

/// NCCL. One rank makes the id, and all of them open their collectives with it at once.
void require_collectives();
std::string new_collectives_id();
std::unique_ptr<Collectives> open_collectives(Backend& gpu, std::string_view id, int rank,
                                              int size);

/// A backend that stands in for a GPU of an architecture such as "sm_86". It compiles every kernel
/// and checks every launch, but runs nothing: its addresses are fake and its downloads are zeros.
Backend& open_dry_run(std::string_view architecture);

/// Throws unless this names an architecture, as "sm_86" does.
void check_architecture(std::string_view architecture);

struct Compilers {
  /// Starts a process that passes its standard input to `compile_for_parent`.
  std::vector<std::string> command;
  /// How many run at once, within the cores. 0 stands for 16.
  int jobs = 0;
};

struct Precompiled {
  /// How many the cache has ready, how many of those are new, and how many others gave way to a
  /// portable one.
  std::int64_t kernels = 0;
  std::int64_t compiled = 0;
  std::int64_t replaced = 0;
  std::string folder;
};

/// Puts every kernel that `work` asks of a dry-run device into the cache. It throws if one that has
/// no stand-in fails, and the others stay.
Precompiled precompile(std::string_view architecture, const Compilers& compilers,
                       const std::function<void(Device)>& work);
void compile_for_parent(std::string_view request);

/// The kernels that a CUDA backend has compiled or loaded so far, in sorted order.
std::vector<std::string> kernel_names(Backend& backend);

/// How many passes of convolutions a backend has handed to cuDNN.
std::int64_t cudnn_calls(Backend& backend);

/// What `wick doctor` shows.
struct Report {
  struct Library {
    std::string name;
    /// What it is needed for.
    std::string purpose;
    /// Empty if it was not found; `problem` then says where it was sought and how to get it.
    std::string path;
    std::string version;
    std::string problem;
  };
  struct Gpu {
    std::string name;
    std::string architecture;
    std::int64_t memory = 0;
  };

  std::vector<Library> libraries;
  std::vector<Gpu> gpus;
  /// Why no GPU can be used, or empty.
  std::string problem;
  std::string kernel_cache;
};

Report report();

}  // namespace wick::cuda
