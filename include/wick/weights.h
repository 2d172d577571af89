#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "wick/batch.h"
#include "wick/export.h"
#include "wick/module.h"
#include "wick/share.h"
#include "wick/stored_tensor.h"

namespace wick {

struct WeightsOptions {
  Device device = Device::cpu();
  /// Of the activations. Unless given, what suits the device and the stored tensors.
  std::optional<DType> dtype;
  /// Makes each tensor a copy in that dtype which requires a gradient. Otherwise they are frozen.
  bool trainable = false;
  /// Asks the model to run each layer through `checkpoint`.
  bool gradient_checkpointing = false;
};

/// Hands layers their tensors, found by path, checked and placed on a device, and takes note of the
/// state that they need. Copies are cheap, and `weights / "mlp"` is the same set one level down.
class WICK_API Weights {
 public:
  /// One of several matrices that take the same input.
  struct Part {
    std::string name;
    Share rows;
  };

  explicit Weights(const TensorMap& tensors, const WeightsOptions& options = {});
  /// Maps a safetensors or PyTorch file, or the shards of an index.
  static Weights open(const std::filesystem::path& file, const WeightsOptions& options = {});
  /// Any tensor that is asked for, as transformers initializes it for training.
  static Weights random(const WeightsOptions& options = {});

  Weights operator/(std::string_view name) const;
  Weights operator/(std::int64_t index) const { return *this / std::to_string(index); }

  /// These weights after `edit` has renamed, split or transformed the stored tensors, by their
  /// whole paths. Random weights have none, and stay as they are.
  Weights adapted(const std::function<void(StoredTensors&)>& edit) const;
  Weights adapted(const StoredLayout& layout) const;
  /// These weights for a model whose activations outgrow f16, which is then never the default.
  Weights with_wide_range() const;
  /// These weights for layers that always take many tokens. Their matrices may be packed for that,
  /// and then serve only in `linear`.
  Weights for_many_tokens() const;

  Device device() const;
  /// Of the activations.
  DType dtype() const;
  /// As in WeightsOptions.
  bool gradient_checkpointing() const;
  /// Whether a tensor can be asked for. With random weights, as in the first dry run, any can.
  bool contains(std::string_view name) const;
  /// Whether the checkpoint holds it.
  bool stores(std::string_view name) const;
  /// This rank's part of a dimension; see Share::of.
  Share share(std::int64_t whole, std::int64_t unit = 1) const;

  /// In the activations' dtype.
  Tensor tensor(std::string_view name, const Shape& shape) const;
  /// The same. Here and below, the whole tensor is checked, and only the share is read.
  Tensor vector(std::string_view name, Share size) const;

  /// In f32, unless it is trainable: for the few numbers that 16 bits would not hold well enough.
  Tensor exact(std::string_view name, const Shape& shape) const;
  /// One that is never trained, in f32 or i64.
  Tensor buffer(std::string_view name, const Shape& shape, DType dtype = DType::f32) const;

  // These are in the dtype that the device keeps weights in. That may be narrower than the
  // activations', and for matrices and experts it may be quantized.

  /// One [rows, columns] matrix for each part. They alias the checkpoint if the device can read it.
  /// Quantized parts are packed one by one, unless a part in floats makes floats of them all.
  Tensors matrices(std::span<const Part> parts, Share columns) const;
  Tensor matrix(std::string_view name, Share rows, Share columns) const;
  /// [count, rows, columns], packed. It is stored whole as `name`, or else as "0.name", "1.name"...
  Tensor experts(std::string_view name, Share count, Share rows, Share columns) const;

  // The engine allocates what is declared here, and shares it out among the sequences.

  Pages pages(const PagesSpec& spec) const;
  State state(const Shape& shape, DType dtype = DType::f32) const;

  /// The trainable tensors that have been handed out, by their whole paths.
  nn::NamedTensors named_parameters() const;
  Tensors parameters() const;

  /// Once a model is built, throws if it has left a stored tensor out, for it is then another model
  /// than was saved. Buffers do not count, nor do paths with one of the `spare` starts.
  void refuse_unused(std::initializer_list<std::string_view> spare = {}) const;

 private:
  friend struct WeightsImpl;
  explicit Weights(std::shared_ptr<const struct WeightsImpl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const WeightsImpl> impl_;
};

}  // namespace wick
