#include "tasks/gguf_preview.h"

#include "models/gguf/architectures.h"
#include "models/gguf/config.h"
#include "models/gguf/tensors.h"

namespace wick::gguf {

TensorMap stand_ins_for(const std::vector<Header>& parts) {
  TensorMap tensors;
  for (const Header& part : parts) {
    for (const Entry& entry : part.entries) {
      const Tensor& tensor = tensors[entry.name] = Tensor::empty(entry.shape, entry.dtype);
      if (tensor.dim() == 1 && is_floating_point(entry.dtype)) tensor.fill_(1);
    }
  }
  return tensors;
}

void check_headers(ModelSource& source) {
  const Metadata& metadata = *source.gguf_metadata();
  Architecture::of(metadata);  // First, since then no other file of the model would do either.
  const TensorMap tensors = stand_ins_for(source.gguf_headers());
  import_tensors(read_config(metadata, tensors), tensors);
}

}  // namespace wick::gguf
