#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/image_args.h"
#include "core/kernel_args.h"
#include "wick/device.h"
#include "wick/ops.h"

namespace wick {

/// A copy to the host that may still be under way. Calling it waits, and gives the bytes, which
/// stay valid for as long as the function does.
using PendingDownload = std::function<std::span<const std::byte>()>;

/// A launch of a CudaKernel, which describes it.
struct UserKernelArgs {
  static constexpr std::size_t kMaxArguments = 32;

  std::string_view name, source;
  std::array<std::int64_t, 3> blocks;
  int threads, shared_bytes;
  std::span<const Tensor> inputs, outputs;
  std::span<const Scalar> numbers;
};

/// The queues of a device whose memory other libraries work on too. A stream is its driver's
/// handle.
class Streams {
 public:
  /// The one on which wick queues its work.
  virtual void* own_stream() = 0;
  /// What is queued on `later` from now on runs after what `earlier` holds now. The host goes on.
  virtual void order_streams(void* earlier, void* later) = 0;
  /// Waits for wick's stream, and leaves a bad index to be thrown by a later read.
  virtual void drain_stream() = 0;
  /// Waits for every stream of the device, wick's or not.
  virtual void synchronize_all_streams() = 0;

 protected:
  ~Streams() = default;
};

/// One device's memory, queue and kernels. Work runs in the order it is given. A backend has to
/// supply its name, memory and the primitive kernels; all else has a default.
///
/// Backends only compute: `ops/` has checked the arguments, has allocated the outputs, and calls no
/// kernel whose output is empty. Tensors have any strides unless a comment says otherwise.
class Backend {
 public:
  virtual ~Backend() = default;

  static Backend& of(Device device) { return *device.backend_; }
  static Backend& of(const Tensor& tensor) { return of(tensor.device()); }
  Device device() { return Device(*this); }

  /// "TYPE" or "TYPE:INDEX", as in "cpu" and "cuda:0".
  virtual std::string name() const = 0;
  std::string type() const;
  std::optional<int> index() const;
  /// The hardware in words, for reports.
  virtual std::string description() const { return name(); }
  /// Whether the host can read and write this device's addresses.
  virtual bool is_host() const { return false; }

  // Dtypes.

  /// f64 and each block format are optional. Without support, no tensor can be made in f64, and
  /// no kernel sees the format: primitives unpack its bytes.
  virtual bool supports(DType dtype) const { return dtype != DType::f64 && !is_quantized(dtype); }
  /// The dtype that activations are best kept in, for weights stored as `stored`.
  virtual DType compute_dtype(DType stored) const { return stored; }
  /// The dtype that weights stored as `stored` are best kept in, beside `compute` activations.
  virtual DType weight_dtype(DType /*stored*/, DType compute) const { return compute; }

  // Memory.

  /// Aligned to 64 bytes, and never null. Throws if the device has too little memory.
  virtual std::shared_ptr<void> allocate(std::int64_t bytes) = 0;
  /// How many more bytes could be allocated now.
  virtual std::int64_t free_memory() = 0;
  /// Queues a copy from the host. `source` may be reused as soon as this returns.
  virtual void upload(const void* source, void* target, std::int64_t bytes) = 0;
  /// Copies to the host, after all earlier work.
  virtual void download(const void* source, void* target, std::int64_t bytes) = 0;
  /// Queues a small copy to the host, so that more work can be queued before waiting for it.
  virtual PendingDownload download_later(const void* source, std::int64_t bytes);
  virtual void synchronize() = 0;
  /// Takes now what kernels would take at their first call, so that `free_memory` leaves it out.
  virtual void warm_up() {}
  /// Measures the bytes per second that bandwidth shares refer to: a copy's reads plus writes on a
  /// GPU, plain reads on the CPU. 0 if that is not known.
  virtual double measure_bandwidth() { return 0; }

  // Packing.

  /// A copy of a contiguous weight, here or on the host, in the layout that this backend's kernels
  /// read. It is [rows, in] or [experts, rows, in], in a float dtype or a supported block format.
  /// The result has the same shape and dtype, is frozen, and is marked as packed. Undefined for
  /// floats that are read as they are.
  virtual Tensor pack(const Tensor& /*weight*/) { return {}; }
  /// Whether a float [rows, in] gains from `pack` in products with many tokens; or else `pack` sees
  /// none. Only `linear` reads the result, beside other such parts, and does not decline it.
  virtual bool packs_float_matrices() const { return false; }
  /// For the host: sends a weight that it has packed to another device, in its stored layout.
  virtual Tensor send_unpacked(const Tensor& /*packed*/, Device /*target*/) { return {}; }
  /// How many bytes apart the matrices of packed experts lie.
  virtual std::int64_t expert_bytes(const Tensor& experts) const;

  // Recording.

  /// Whether `capture` makes graphs, for which padding a step to a few fixed sizes pays.
  virtual bool has_graphs() const { return false; }
  /// Returns a function that does what `step` does. A graph holds the step's kernels, which do not
  /// run now, and owns its temporaries. So `step` neither uploads nor downloads, and keeps its
  /// inputs and results in tensors that were allocated before.
  virtual std::function<void()> capture(std::function<void()> step) { return step; }
  /// Gets ready, in parallel, every kernel that `work` would launch, and runs none of them.
  /// A backend that compiles nothing does not call `work` at all.
  virtual void prepare(const std::function<void()>& /*work*/) {}
  /// Whether this is within `prepare`, where results hold anything.
  virtual bool is_preparing() { return false; }

  // Other libraries.

  /// Null if the device has none to share.
  virtual Streams* streams() { return nullptr; }
  /// Does `work`, with its kernels and temporaries on the caller's `stream`, null being the default
  /// stream. `work` neither uploads nor downloads, and no tensor it allocates outlives it.
  virtual void on_stream(void* /*stream*/, const std::function<void()>& work) { work(); }
  /// False if this is no CUDA device.
  virtual bool run_user_kernel(const UserKernelArgs& /*args*/) { return false; }

  // Kernels: kernel_args.h lists and describes them. A fused one that returns false has written
  // nothing.

#define WICK_PRIMITIVE(name, Args) virtual void name(const Args& args) = 0;
#define WICK_FUSED(name, Args) \
  [[nodiscard]] virtual bool name(const Args& /*args*/) { return false; }
  WICK_PRIMITIVE_KERNELS(WICK_PRIMITIVE)
  WICK_FUSED_KERNELS(WICK_FUSED)
#undef WICK_PRIMITIVE
#undef WICK_FUSED
};

}  // namespace wick
