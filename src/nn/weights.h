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
#include <vector>

#include "nn/share.h"
#include "nn/stored_tensor.h"
#include "runtime/ranks.h"

namespace wick {

/// Hands layers their tensors, found by path, checked, placed on a device and frozen.
/// Copies are cheap, and `weights / "mlp"` is the same set seen from one level down.
class Weights {
 public:
  struct Target {
    Device device = Device::cpu();
    /// Of the activations. Unless given, what suits the device and the stored weights.
    std::optional<DType> dtype;
    /// Among which a decoder's layers are divided.
    SharedRanks ranks;
  };
  /// One of several tensors that are stacked along their first dimension.
  struct Part {
    std::string name;
    Share rows;
  };
  struct Conversion {
    DType dtype;
    /// Empty, or the path of the norm weight for `StoredTensor::converted`.
    std::string_view norm;
  };
  /// What to make of the matrix at a path, whose rows are `columns` long.
  using Mix = std::function<Conversion(std::string_view path, std::int64_t columns)>;

  /// `source` names the checkpoint in errors.
  Weights(const TensorMap& tensors, std::string source, const Target& target);
  /// The tensors that `map` finds in some files.
  static Weights open(const std::function<StoredTensors()>& map, std::string source,
                      const Target& target);
  /// Maps a safetensors or PyTorch file, or the shards of an index.
  static Weights open(const std::filesystem::path& file, std::string source, const Target& target);
  /// Any tensor that is asked for, made up on the device as if it had been stored as `stored`.
  static Weights random(DType stored, std::string source, const Target& target);

  /// These weights after `edit` has renamed, split or transformed the stored tensors, by their
  /// whole paths. Random weights have none, and stay as they are.
  Weights adapted(const std::function<void(StoredTensors&)>& edit) const;
  /// These weights for a model whose activations outgrow f16, which is then never the default.
  Weights with_wide_range() const;
  /// These weights with each matrix converted, as it is loaded, to the dtype that `mix` gives it.
  Weights quantized(Mix mix) const;

  /// These weights for a dry-run device: they keep their shapes and dtypes, but nothing is read or
  /// made up.
  Weights unread() const;

  /// These weights for layers that always take many tokens. On the CPU, their float matrices are
  /// packed rather than mapped, and then serve only as the weights of `fast::linear`.
  Weights for_many_tokens() const;

  Weights operator/(std::string_view name) const;

  const std::string& source() const;
  Device device() const;
  DType dtype() const;
  /// The bytes that the device had free before these weights took any. Under a limit on address
  /// space, mapping the file takes them already.
  std::int64_t memory_before() const;
  bool contains(std::string_view name) const;
  /// The same, except that random weights store nothing.
  bool stores(std::string_view name) const;

  /// The files that loaded matrices may still lie in. A model checks them before it gives a result.
  FileWatch files() const;

  const SharedRanks& ranks() const;
  /// Tells checkpoints and quantizations apart, by their layout and the start of each vector.
  std::size_t fingerprint() const;
  /// This rank's part of a dimension; see Share::of.
  Share share(std::int64_t whole, std::int64_t unit = 1) const;
  /// How many of its `columns` a matrix keeps in a block, once it is loaded. Floats count as 1.
  std::int64_t block_of(std::string_view name, std::int64_t columns) const;

  /// One [rows, columns] matrix for each part, in the dtype that the backend keeps weights in.
  /// Here and below, the whole tensor is checked, and only the share is read.
  /// They alias the checkpoint if the device can read it, and else lie adjacent in one allocation.
  /// Quantized parts are packed one by one, unless a part in floats makes floats of them all.
  std::vector<Tensor> matrices(std::span<const Part> parts, Share columns) const;
  Tensor matrix(std::string_view name, Share rows, Share columns) const;
  /// These two give floats in one allocation, in the dtype that the backend keeps weights in.
  Tensor stacked(std::span<const Part> parts, std::int64_t columns) const;
  Tensor tensor(std::string_view name, const Shape& shape) const;
  /// [count, rows, columns], packed. It is stored whole as `name`, or else as "0.name", "1.name"...
  Tensor experts(std::string_view name, std::int64_t count, Share rows, Share columns) const;
  /// The parts joined into one vector, in the activations' dtype.
  Tensor vector(std::span<const Part> parts) const;
  Tensor vector(std::string_view name, std::int64_t size) const;

  /// Calls `build` with weights that check and count each request but load nothing, so that a
  /// faulty or oversized checkpoint fails at once. Their tensors have no elements to read.
  /// Returns the bytes that they would take.
  std::int64_t survey(const std::function<void(const Weights&)>& build) const;

  /// Once a model is built or surveyed, throws if it has left a stored tensor out, for it is then
  /// another model than was saved. Buffers do not count, nor do paths with one of the `spare`
  /// starts.
  void refuse_unused(std::initializer_list<std::string_view> spare = {}) const;

 private:
  struct Checkpoint;
  struct Usage;
  struct Found;

  explicit Weights(Checkpoint checkpoint);
  Weights with(const std::function<void(Checkpoint&)>& change) const;

  Found find(std::string_view name, const Shape& shape) const;
  Found find_share(std::string_view name, std::initializer_list<Share> shape) const;
  Found find_matrix(std::string_view name, std::initializer_list<Share> shape) const;
  Tensor read(const Found& found) const;
  Tensor stack(std::span<const Found> parts, DType dtype, Device device) const;
  Tensor stack_as_weight(std::span<const Found> parts) const;
  Tensor packed(const Found& found) const;
  Tensor counted(const Shape& shape, DType dtype) const;

  std::shared_ptr<const Checkpoint> checkpoint_;
  std::string prefix_;
  /// The bytes so far, during a survey.
  std::int64_t* tally_ = nullptr;
};

}  // namespace wick
