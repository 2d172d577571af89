// What each kernel of a program's CUDA graphs adds to their time, from CUPTI:
//   CUDA_INJECTION64_PATH=build/dev/lib/libkernel_trace.so wick bench -m MODEL
//
// Kernels overlap, since each starts while the one in front runs. So a kernel's cost is the time
// from that one's end to its own, and its lead is how long before that end it started. Kernels of
// one name and grid are told apart by the one in front.
#include <cupti.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

namespace {

struct Run {
  std::string name;
  std::int64_t start, end;
  bool is_in_graph;
};

std::vector<Run> runs;
std::map<std::uint8_t*, std::vector<std::uint8_t>> buffers;

void lend_buffer(std::uint8_t** data, std::size_t* size, std::size_t* max_records) {
  std::vector<std::uint8_t> buffer(32 << 20);
  *size = buffer.size();
  *max_records = 0;
  *data = buffer.data();
  buffers[*data] = std::move(buffer);
}

void read_buffer(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* data,
                 std::size_t /*size*/, std::size_t used) {
  for (CUpti_Activity* record = nullptr;
       cuptiActivityGetNextRecord(data, used, &record) == CUPTI_SUCCESS;) {
    const auto& kernel = *reinterpret_cast<CUpti_ActivityKernel9*>(record);
    runs.push_back({fmt::format("{:.48} {} x {}", kernel.name,
                                kernel.gridX * kernel.gridY * kernel.gridZ, kernel.blockX),
                    static_cast<std::int64_t>(kernel.start), static_cast<std::int64_t>(kernel.end),
                    kernel.graphId != 0});
  }
}

double median_us(std::vector<std::int64_t> times) {
  std::ranges::sort(times);
  return static_cast<double>(times[times.size() / 2]) / 1e3;
}

void print_costs() {
  struct Row {
    std::string name;
    std::vector<std::int64_t> costs, leads;
  };
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  std::ranges::sort(runs, {}, &Run::end);
  const bool takes_all = std::getenv("TRACE_EAGER_KERNELS") != nullptr;
  std::map<std::string, std::size_t> places;
  std::vector<Row> rows;
  for (std::size_t i = 1; i < runs.size(); ++i) {
    const Run& before = runs[i - 1];
    const Run& run = runs[i];
    if (!run.is_in_graph && !takes_all) continue;
    const std::size_t place = places.emplace(before.name + run.name, rows.size()).first->second;
    if (place == rows.size()) rows.push_back({run.name});
    rows[place].costs.push_back(run.end - before.end);
    rows[place].leads.push_back(before.end - run.start);
  }
  fmt::print(stderr, "{:>8} {:>9} {:>9}  kernel, blocks x threads\n", "runs", "cost, us",
             "lead, us");
  for (const Row& row : rows) {
    fmt::print(stderr, "{:8} {:9.2f} {:9.2f}  {}\n", row.costs.size(), median_us(row.costs),
               median_us(row.leads), row.name);
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the driver calls it by this name.
extern "C" [[gnu::visibility("default")]] int InitializeInjection() {
  cuptiActivityRegisterCallbacks(lend_buffer, read_buffer);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  return std::atexit(print_costs) == 0 ? 1 : 0;
}
