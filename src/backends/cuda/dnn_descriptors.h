#pragma once

#include <initializer_list>
#include <memory>
#include <vector>

#include "backends/cuda/api/cudnn.h"
#include "core/image_args.h"

namespace wick::cuda {

/// Throws unless cuDNN succeeded.
void check_dnn(cudnn::Status status);

/// Makes cuDNN's descriptors, and keeps them alive together, since they refer to each other.
class DnnDescriptors {
 public:
  /// What cuDNN knows x, the weight and y by.
  static constexpr std::int64_t kIds[] = {1, 2, 3};

  /// It points to its values, so it lasts only as long as the call that it is passed to.
  struct Attribute {
    template <typename T>
    Attribute(int attribute, int value_type, const T& value)
        : name(attribute), type(value_type), count(1), values(static_cast<const void*>(&value)) {}
    template <typename T, std::size_t kCount>
    Attribute(int attribute, int value_type, const T (&list)[kCount])
        : name(attribute),
          type(value_type),
          count(kCount),
          values(static_cast<const void*>(list)) {}

    int name, type;
    std::int64_t count;
    const void* values;
  };

  /// For cuDNN to fill in.
  cudnn::Descriptor blank(int kind);
  /// Null if cuDNN refuses it, or one of the descriptors that it is made of is null.
  cudnn::Descriptor build(int kind, std::initializer_list<Attribute> attributes);
  /// The operation, without the bias; or null.
  cudnn::Descriptor convolution(const ConvolutionArgs& args);

  /// Up to 16 bytes, which is the most that any engine asks for.
  static std::int64_t alignment_of(const Tensor& x);

 private:
  struct Deleter {
    void operator()(cudnn::Descriptor owned) const { cudnn::api().descriptor_destroy(owned); }
  };

  cudnn::Descriptor tensor(const Tensor& x, std::int64_t id, bool channels_last);

  std::vector<std::unique_ptr<cudnn::DescriptorHandle, Deleter>> owned_;
};

}  // namespace wick::cuda
