#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "nn/state_cache.h"
#include "nn/stored_tensor.h"
#include "runtime/dry_run.h"
#include "runtime/ranks.h"
#include "wick/error.h"
#include "wick/weights.h"

// The side of Weights that loaders see, and models do not.
namespace wick {

/// Where a model is to run.
struct LoadTarget {
  /// As in WeightsOptions.
  Device device = Device::cpu();
  std::optional<DType> dtype;
  /// Among which its layers are divided.
  SharedRanks ranks;
  bool trainable = false;
  bool gradient_checkpointing = false;
  /// For an 8-bit KV cache, the dtype of its codes.
  std::optional<DType> kv_codes;
};

/// From `GeneratorOptions::kv_dtype`.
std::optional<DType> kv_codes_named(std::string_view name);

/// What to make of the matrix at a path, as it is loaded.
struct Conversion {
  DType dtype;
  /// Empty, or the path of the norm weight for `StoredTensor::converted`.
  std::string norm;
};
using Mix = std::function<Conversion(std::string_view path, std::int64_t columns)>;

/// One part of a Linear, as adapters know it.
struct Projection {
  std::string name;
  Share inputs, outputs;
};

/// What has been done to a checkpoint's tensors since they were mapped.
struct Derivation {
  std::shared_ptr<const StoredLayout> layout;
  /// Whether more was done than that one layout says, so that it cannot be undone.
  bool is_edited = false;
};

/// Matrices that may stay in host memory together; see nn/host_weights.h.
struct MovableWeights {
  std::string path;
  bool are_experts = false;
  bool is_on_host = false;
  /// Whether prompts take them through the device, if they are on the host.
  bool streams = true;
  std::int64_t bytes = 0;
  std::int64_t padding = 0;
};

/// What stays in host memory of a model that does not fit its device.
struct HostPlacement {
  /// Those of MovableWeights.
  std::set<std::string> paths;
  bool streams_experts = true;
  /// The most tokens in a step that the device has room for.
  std::int64_t chunk = 0;
};

/// What a backend's layout adds to the size of a weight.
std::int64_t padding_of(const Tensor& weight);

/// What one model's layers have asked for, through any copy of its Weights.
struct Ledger {
  /// Those that the model has read from, where it was built from `given`.
  const StoredTensors& tensors_read(const Weights& given) const;

  std::mutex mutex;
  /// The whole shapes of its tensors, by their paths among `tensors`.
  std::map<std::string, Shape, std::less<>> shapes;
  /// Those among them that were read in full precision, whatever the activations' dtype.
  std::set<std::string, std::less<>> buffers;
  /// Null if they are those that it was given, whose files this would keep mapped.
  std::shared_ptr<const StoredTensors> tensors;
  Derivation derivation;
  /// Of this rank's shares, wherever they are.
  std::int64_t bytes = 0;
  std::int64_t padding = 0;
  std::vector<MovableWeights> movable;
  TensorMap parameters;
  std::vector<std::shared_ptr<const Projection>> projections;
  /// How many a request may choose from.
  std::int64_t adapters = 0;
  CacheShape cache;
};

/// Thrown by a layer that cannot be shared out among the ranks. It says what the model has.
struct Indivisible : Error {
  using Error::Error;
};

/// What Weights point to.
struct WeightsImpl {
  static const WeightsImpl& of(const Weights& weights) { return *weights.impl_; }
  static Weights make(WeightsImpl impl);
  static Weights changed(const Weights& weights, const std::function<void(WeightsImpl&)>& change);

  DType dtype() const;
  /// The tensor at a whole path, or null. Random weights have none.
  const StoredTensor* find(std::string_view path) const;
  /// The files that loaded matrices may still lie in. They are checked before a result is given.
  FileWatch files() const;
  /// Tells checkpoints and quantizations apart, by their layout and the start of each vector.
  std::size_t fingerprint() const;
  /// Of the matrix at a whole path, once any `mix` has converted it.
  DType dtype_of(std::string_view path, std::int64_t columns) const;
  /// How many of its `columns` a matrix keeps in a block, once it is loaded. Floats count as 1.
  std::int64_t block_of(std::string_view name, std::int64_t columns) const;

  /// One of these two is set.
  std::shared_ptr<const StoredTensors> tensors;
  std::shared_ptr<class RandomWeights> random;
  /// Names the checkpoint in errors.
  std::string source;
  LoadTarget target;
  /// The prevailing dtype in the checkpoint.
  DType stored = DType::f32;
  /// The bytes that the device had free before these weights took any. Under a limit on address
  /// space, mapping the file takes them already.
  std::int64_t memory_before = 0;
  Derivation derivation;
  /// If set, these stand in for `tensors`, or add to them, by the paths that layers ask for.
  std::shared_ptr<const StoredTensors> replacements;
  Mix mix;
  /// Null if all are on the device.
  std::shared_ptr<const HostPlacement> on_host;
  /// See nn/adapters.h.
  std::shared_ptr<const struct AdapterSet> adapters;
  /// For a dry run: tensors keep their shapes and dtypes, but nothing is read or made up.
  bool is_unread = false;
  bool wide_range = false;
  bool many_tokens = false;
  std::string prefix;
  std::shared_ptr<Ledger> ledger = std::make_shared<Ledger>();
};

/// The tensors that `map` finds in some files. `source` names those in errors.
Weights map_weights(const std::function<StoredTensors()>& map, std::string source,
                    const LoadTarget& target);
Weights map_weights(const std::filesystem::path& file, std::string source,
                    const LoadTarget& target);
/// Made up on the device, as if they had been stored as `stored`.
Weights random_weights(DType stored, std::string source, const LoadTarget& target);

/// A convolution's, in the dtype that the device keeps weights in.
Tensor kernel_of(const Weights& weights, std::string_view name, const Shape& shape);

/// As `Weights::experts`, from a matrix in which each head has `rows.whole` rows: some of those, or
/// their transpose.
Tensor matrices_by_head(const Weights& weights, std::string_view name, Share heads, Share rows,
                        std::int64_t columns, bool transposed);

/// With each matrix converted as `mix` says.
Weights converted(const Weights& weights, Mix mix);
Weights unread(const Weights& weights);
/// Unread, and on the device of a dry run, with a ledger of their own and any ranks imagined.
Weights dry(const Weights& weights, const DryRun& run);
/// For one more model, with a ledger of its own.
Weights afresh(const Weights& weights);

inline const SharedRanks& ranks_of(const Weights& weights) {
  return WeightsImpl::of(weights).target.ranks;
}
inline std::int64_t memory_before(const Weights& weights) {
  return WeightsImpl::of(weights).memory_before;
}
inline FileWatch files_of(const Weights& weights) { return WeightsImpl::of(weights).files(); }
inline Ledger& ledger_of(const Weights& weights) { return *WeightsImpl::of(weights).ledger; }

}  // namespace wick
