#pragma once

#include <cstdint>
#include <string>

#include "core/tensor_impl.h"
#include "io/model_source.h"
#include "nn/layers.h"
#include "ops/activation.h"

namespace wick {

/// sentence-transformers' Dense: a projection of pooled vectors, and an activation. It is in f32.
class DenseModule {
 public:
  /// From a folder of the model, for vectors of `inputs` elements.
  static DenseModule load(ModelSource& source, const std::string& folder, std::int64_t inputs,
                          Device device);

  Tensor forward(const Tensor& x) const { return activation_(linear_.forward(x.to(DType::f32))); }
  std::int64_t outputs() const { return linear_.weights().front().size(0); }
  FileWatch file() const { return FileWatch(TensorImpl::of(linear_.weights().front()).data); }

 private:
  DenseModule(Linear linear, ActivationFunction activation)
      : linear_(std::move(linear)), activation_(activation) {}

  Linear linear_;
  ActivationFunction activation_;
};

}  // namespace wick
