#pragma once

namespace wick {

/// For load_safetensors, load_npy, load_npz and load_pytorch.
struct LoadOptions {
  /// Gives tensors over the mapped file, which is read only as they are, instead of copies.
  /// Changing them never changes the file. The file must not be overwritten while they live.
  bool mmap = false;
};

}  // namespace wick
