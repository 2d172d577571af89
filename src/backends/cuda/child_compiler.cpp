#include "backends/cuda/child_compiler.h"

#include <utility>

#include "backends/cuda/cuda.h"
#include "core/fail.h"
#include "core/os/process.h"

namespace wick::cuda {

// A request is the job's target, name, symbol and source, with a line end after the first three.

KernelImage compile_in_child(const std::vector<std::string>& command, const CompileJob& job) {
  const DiskCache cache;
  const os::ChildResult child = os::run_child(
      command, fmt::format("{}\n{}\n{}\n{}", job.target.name(), job.name, job.symbol, job.source));
  if (child.crashed) {
    cache.store(job, {.compiler = compiler_name(), .log = child.ending});
  } else if (!child.succeeded) {
    fail("cuda: the compiler's process for {} {}: {}", job.name, child.ending, child.errors);
  }
  std::optional<KernelImage> image = cache.find(job);
  if (!image) {
    fail("{}: cannot store kernels here; make room, or name a writable folder in WICK_CACHE_DIR",
         DiskCache::default_folder().value_or("the kernel cache"));
  }
  return *std::move(image);
}

void compile_for_parent(std::string_view request) {
  const auto take_line = [&] {
    const std::size_t end = request.find('\n');
    if (end == std::string_view::npos) fail("cuda: the request to compile is cut short");
    return std::string(std::exchange(request, request.substr(end + 1)).substr(0, end));
  };
  CompileJob job({}, 0, Target::parse(take_line()));
  job.name = take_line();
  job.symbol = take_line();
  job.source = request;
  DiskCache().store(job, compile(job));
}

}  // namespace wick::cuda
