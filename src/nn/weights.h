#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "wick/safetensors.h"

namespace wick {

/// Hands layers their tensors, found by path, checked, placed on a device and frozen.
/// Copies are cheap, and `weights / "mlp"` is the same set seen from one level down.
class Weights {
 public:
  struct Target {
    Device device = Device::cpu();
    /// Of the activations. Unless given, what suits the device and the stored weights.
    std::optional<DType> dtype;
  };
  /// One of several tensors that are stacked along their first dimension.
  struct Part {
    std::string name;
    std::int64_t rows = 0;
  };
  struct Survey {
    /// What the tensors take once they are loaded.
    std::int64_t bytes = 0;
    /// Stored tensors that nothing asked for.
    std::vector<std::string> unused;
  };

  /// `source` names the checkpoint in errors.
  Weights(TensorMap tensors, std::string source, const Target& target);
  /// Maps a safetensors file, or the shards of an index.
  static Weights open(const std::filesystem::path& file, std::string source, const Target& target);
  /// Any tensor that is asked for, made up on the device as if it had been stored as `stored`.
  static Weights random(DType stored, std::string source, const Target& target);

  Weights operator/(std::string_view name) const;

  const std::string& source() const;
  Device device() const;
  DType dtype() const;
  /// The bytes that the device had free before these weights took any. Under a limit on address
  /// space, mapping the file takes them already.
  std::int64_t memory_before() const;
  bool contains(std::string_view name) const;

  /// One [rows, columns] matrix for each part, in the dtype that the backend keeps weights in.
  /// They alias the checkpoint if the device can read it, and else lie adjacent in one allocation.
  std::vector<Tensor> matrices(std::span<const Part> parts, std::int64_t columns) const;
  Tensor matrix(std::string_view name, std::int64_t rows, std::int64_t columns) const;
  /// The parts joined into one vector, in the activations' dtype.
  Tensor vector(std::span<const Part> parts) const;
  Tensor vector(std::string_view name, std::int64_t size) const;

  /// Calls `build` with weights that check and count each request but load nothing, so that a
  /// faulty or oversized checkpoint fails at once. Their tensors have no elements to read.
  Survey survey(const std::function<void(const Weights&)>& build) const;

 private:
  struct Checkpoint;
  struct Tally;

  explicit Weights(std::shared_ptr<const Checkpoint> checkpoint);
  Weights(TensorMap tensors, std::string source, const Target& target, std::int64_t memory_before);

  std::vector<Tensor> find(std::span<const Part> parts, const Shape& row_shape) const;
  Tensor stack(std::span<const Part> parts, std::span<const Tensor> stored, const Shape& row_shape,
               DType dtype) const;

  std::shared_ptr<const Checkpoint> checkpoint_;
  std::string prefix_;
  /// Set during a survey.
  Tally* tally_ = nullptr;
};

}  // namespace wick
