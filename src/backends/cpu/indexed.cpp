#include <cstring>

#include "backends/cpu/apply.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/runs.h"
#include "core/fail.h"

namespace wick::cpu {
namespace {

/// Calls visit(in the table, in the values, n) on runs that pair off.
void for_each_pair(const IndexedArgs& args, Order order,
                   FunctionRef<void(const Elements&, const Elements&, Index)> visit) {
  const Tensor starts = line_starts(args.table, args.dim, args.index.shape());
  const Index size = args.table.size(args.dim);
  const Index stride = args.table.stride(args.dim);
  const auto pair_off = [&](const Runs& runs, Index n) {
    const auto& [table, index, values, unused] = runs;
    // An index that is expanded, as index_add's is, picks whole runs.
    const Index length = index.step == 0 ? n : 1;
    for (Index i = 0; i < n; i += length) {
      const Index pick = reinterpret_cast<const Index*>(index.data)[i * index.step];
      if (pick < 0 || pick >= size) {
        fail("index: {} is out of range for dimension {} of size {}", pick, args.dim, size);
      }
      visit(table + (i * table.step + pick * stride), values + i * values.step, length);
    }
  };
  for_each_run({&starts, &args.index, &args.values}, pair_off, order);
}

template <typename T>
void add_run(const Elements& table, const Elements& values, Index n) {
  // Where the run lies along `dim`, all of it goes to one element.
  const Index length = table.step == 0 ? 1 : n;
  T totals[kChunk];
  T terms[kChunk];
  for (Index i = 0; i < n; i += length) {
    T* result = table.array_or(totals);
    apply(BinaryOp::add, read(table, length, totals), read(values + i * values.step, length, terms),
          length, result);
    write(result, length, table);
  }
}

}  // namespace

void gather(const IndexedArgs& args) {
  for_each_pair(args, Order::any, [](const Elements& table, const Elements& values, Index n) {
    move_elements(table, n, values);
  });
}

// In order, so that indices that repeat give the same result every time.
void scatter(const IndexedArgs& args) {
  if (args.add) {
    return with_element_type(args.table.dtype(), [&]<typename T>(T) {
      for_each_pair(args, Order::row_major, [](const auto&... run) { add_run<T>(run...); });
    });
  }
  for_each_pair(args, Order::row_major, [](const Elements& table, const Elements& values, Index n) {
    move_elements(values, n, table);
  });
}

}  // namespace wick::cpu
