#include "runtime/mpi_collectives.h"

#include <limits>
#include <vector>

#include "core/backend.h"
#include "core/environment.h"
#include "core/fail.h"
#include "core/os/library.h"
#include "core/tensor_impl.h"
#include "runtime/mpi/plugin.h"

namespace wick {
namespace {

const mpi::Plugin& open_mpi_plugin() {
  constexpr const char* kFile = "libwick_mpi.so";
  const std::filesystem::path own = os::own_module().parent_path();
  const std::filesystem::path prefix = own.parent_path();
  std::vector<std::filesystem::path> files = {prefix / "lib" / kFile, prefix / "lib64" / kFile,
                                              own / kFile, kFile};
  if (const auto named = env("WICK_MPI_PLUGIN")) files = {std::filesystem::absolute(*named)};
  for (const std::filesystem::path& file : files) {
    const os::Library library = os::Library::open(file);
    if (!library.problem.empty()) fail("the MPI plugin did not load: {}", library.problem);
    if (library.handle == nullptr) continue;
    void* const get = library.find(mpi::kPluginSymbol);
    if (get == nullptr) fail("{} is not the MPI plugin of this version of wick", file);
    return *reinterpret_cast<const mpi::Plugin* (*)()>(get)();
  }
  fail(
      "CPU ranks need wick's MPI plugin, which is not at {}. Install MPI with its headers and "
      "configure wick again, or name the plugin in WICK_MPI_PLUGIN",
      listed(files, ", ", [](const auto& file) { return to_string(file); }));
}

void check_mpi(const char* problem) {
  if (problem != nullptr) fail("MPI: {}", problem);
}

int mpi_count(std::int64_t count) {
  if (count > std::numeric_limits<int>::max()) fail("MPI: exchange less than 2 GiB at a time");
  return static_cast<int>(count);
}

class MpiCollectives final : public Collectives {
 public:
  MpiCollectives(int rank, int size) : plugin_(open_mpi_plugin()) {
    int mpi_rank = 0;
    int mpi_size = 0;
    check_mpi(plugin_.start(&mpi_rank, &mpi_size));
    if (mpi_rank != rank || mpi_size != size) {
      fail(
          "MPI takes rank {} of {} for rank {} of {}; build the plugin with the MPI that mpirun "
          "belongs to",
          rank, size, mpi_rank, mpi_size);
    }
  }
  ~MpiCollectives() override { plugin_.finish(); }
  MpiCollectives(const MpiCollectives&) = delete;
  MpiCollectives& operator=(const MpiCollectives&) = delete;

  void all_reduce(const Tensor& x) override {
    switch (x.dtype()) {
      case DType::f32: return sum(x, mpi::kF32);
      case DType::f64: return sum(x, mpi::kF64);
      case DType::i32: return sum(x, mpi::kI32);
      case DType::i64: return sum(x, mpi::kI64);
      default: break;  // MPI has no 16-bit floats.
    }
    const Tensor wide = Tensor::empty(x.shape(), DType::f32);
    Backend::of(x).copy({x, wide});
    sum(wide, mpi::kF32);
    Backend::of(x).copy({wide, x});
  }

  void all_gather(const Tensor& x, const Tensor& out) override {
    check_mpi(plugin_.all_gather(x.data(), out.data(), mpi_count(byte_size(x))));
  }

  void broadcast(const Tensor& x, int root) override {
    check_mpi(plugin_.broadcast(x.data(), mpi_count(byte_size(x)), root));
  }

  void abort() override { plugin_.abort(); }

 private:
  void sum(const Tensor& x, mpi::Type type) const {
    check_mpi(plugin_.all_reduce(x.data(), mpi_count(x.numel()), type));
  }

  const mpi::Plugin& plugin_;
};

}  // namespace

void require_mpi_plugin() { open_mpi_plugin(); }

std::unique_ptr<Collectives> open_mpi_collectives(int rank, int size) {
  return std::make_unique<MpiCollectives>(rank, size);
}

}  // namespace wick
