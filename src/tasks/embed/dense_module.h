#pragma once

#include <cstdint>
#include <string>

#include "core/file_watch.h"
#include "core/tensor_impl.h"
#include "io/model_source.h"
#include "ops/activation.h"
#include "wick/nn.h"

namespace wick {

/// sentence-transformers' Dense: a projection of pooled vectors, and an activation. It is in f32.
class DenseModule {
 public:
  /// From a folder of the model, for vectors of `inputs` elements.
  static DenseModule load(ModelSource& source, const std::string& folder, std::int64_t inputs,
                          Device device);

  Tensor forward(const Tensor& x) const { return activation_(linear_.forward(x.to(DType::f32))); }
  std::int64_t outputs() const { return linear_.weight.size(0); }
  FileWatch file() const { return FileWatch(TensorImpl::of(linear_.weight).data); }

 private:
  DenseModule(nn::Linear linear, ActivationFunction activation)
      : linear_(std::move(linear)), activation_(activation) {}

  nn::Linear linear_;
  ActivationFunction activation_;
};

}  // namespace wick
