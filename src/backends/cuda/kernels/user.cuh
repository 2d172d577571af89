#pragma once

#include "backends/cuda/kernels/threads.cuh"

namespace wick::cuda {

/// One argument of a user's function: its place among them, and its type.
template <int kIndex, typename T>
struct UserArgument {
  static T of(const UserParams& p) {
    T value;
    memcpy(&value, &p.words[kIndex], sizeof(T));
    return value;
  }
};

/// kThreads only tells the instances apart, whose launch bounds differ.
template <typename Function, int kThreads, typename... Arguments>
struct UserKernel {
  using Params = UserParams;

  static void run(const Params& p) {
    begin_kernel();
    Function::call(Arguments::of(p)...);
  }
};

}  // namespace wick::cuda
