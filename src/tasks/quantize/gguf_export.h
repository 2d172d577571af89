#pragma once

#include "formats/gguf_metadata.h"
#include "nn/stored_tensor.h"
#include "tasks/tune/model_files.h"

namespace wick::gguf {

/// A model as a GGUF file holds it. The tensors are in their stored dtypes, and not yet read.
struct ModelFile {
  Metadata metadata;
  StoredTensors tensors;
};

/// A GGUF model stays as it is, but for any adapter. Any other is checked, and refused if GGUF
/// cannot express it, as far as possible before its weights are fetched.
ModelFile export_model(const ModelFiles& files);

}  // namespace wick::gguf
