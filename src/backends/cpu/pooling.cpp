#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>
#include <vector>

#include "backends/cpu/elements.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/thread_pool.h"

namespace wick::cpu {
namespace {

/// One dimension's WindowLines, for all windows of a plane.
class LineTable {
 public:
  /// Whether places and their sums fit 32 bits, and each window has an input.
  static bool can_hold(const PoolAxis& axis, Index plane) {
    return plane < (Index{1} << 30) && axis.window.dilation <= axis.inputs;
  }

  /// Neighbours along `axis` are `unit` inputs and `repeats` windows apart.
  LineTable(const PoolAxis& axis, Index unit, Index repeats, Index windows)
      : step_(axis.window.dilation * unit),
        taps_(std::min<Index>(axis.window.size, ceil_div(axis.inputs, axis.window.dilation))) {
    for (Index i = 0; i < axis.outputs; ++i) {
      const Interval inputs = axis.inputs_of(i);
      const Index steps = (inputs.size() - 1) / axis.window.dilation;
      first_.insert(first_.end(), repeats, static_cast<std::int32_t>(inputs.begin * unit));
      last_.insert(last_.end(), repeats, static_cast<std::int32_t>(first_.back() + steps * step_));
    }
    const Index period = std::ssize(first_);
    for (Index i = period; i < round_up(windows, kernels().lanes); ++i) {
      first_.push_back(first_[i - period]);
      last_.push_back(last_[i - period]);
    }
  }

  WindowLines lines() const {
    return {first_.data(), last_.data(), static_cast<std::int32_t>(step_),
            static_cast<std::int32_t>(taps_)};
  }

 private:
  Index step_, taps_;
  std::vector<std::int32_t> first_, last_;
};

/// The windows of one plane, worked out once for all planes.
class PlanePooler {
 public:
  explicit PlanePooler(const PoolArgs& args)
      : rows_(lines_of(args.rows)),
        columns_(lines_of(args.columns)),
        width_(args.columns.inputs),
        row_step_(args.rows.window.dilation),
        column_step_(args.columns.window.dilation) {
    const Index plane = args.rows.inputs * width_;
    const Index windows = args.rows.outputs * args.columns.outputs;
    if (args.places.defined() && !args.backward && LineTable::can_hold(args.rows, plane) &&
        LineTable::can_hold(args.columns, plane)) {
      tables_ = {LineTable(args.rows, width_, args.columns.outputs, windows),
                 LineTable(args.columns, 1, 1, windows)};
    }
  }

  template <typename T>
  void take_highest(const T* x, T* y, Index* places) const {
    if constexpr (std::is_same_v<T, float>) {
      if (!tables_.empty()) {
        return kernels().highest_in_windows(x, tables_[0].lines(), tables_[1].lines(),
                                            std::ssize(rows_) * std::ssize(columns_), y, places);
      }
    }
    for_each_window([&](Index output, const Line& row, const Line& column) {
      T highest = -std::numeric_limits<T>::infinity();
      const bool is_empty = row.inputs.size() <= 0 || column.inputs.size() <= 0;
      Index best = is_empty ? -1 : row.inputs.begin * width_ + column.inputs.begin;
      for_each_input(row, column, [&](Index place) {
        if (x[place] > highest || std::isnan(x[place])) {
          highest = x[place];
          best = place;
        }
      });
      y[output] = highest;
      places[output] = best;
    });
  }

  template <typename T>
  void average(const T* x, T* y) const {
    for_each_window([&](Index output, const Line& row, const Line& column) {
      double total = 0;
      for_each_input(row, column, [&](Index place) { total += x[place]; });
      y[output] = static_cast<T>(total / (row.divisor * column.divisor));
    });
  }

  /// Adds each window's gradient to the inputs that it came from.
  template <typename T>
  void spread(const T* y, const Index* places, T* x) const {
    for_each_window([&](Index output, const Line& row, const Line& column) {
      if (places == nullptr) {
        const auto share = static_cast<T>(y[output] / (row.divisor * column.divisor));
        for_each_input(row, column, [&](Index place) { x[place] += share; });
      } else if (places[output] >= 0) {
        x[places[output]] += y[output];
      }
    });
  }

 private:
  struct Line {
    Interval inputs;
    double divisor;
  };

  static std::vector<Line> lines_of(const PoolAxis& axis) {
    std::vector<Line> lines;
    lines.reserve(axis.outputs);
    for (Index i = 0; i < axis.outputs; ++i) {
      lines.push_back({axis.inputs_of(i), static_cast<double>(axis.divisor(i))});
    }
    return lines;
  }

  void for_each_window(const auto& visit) const {
    Index output = 0;
    for (const Line row : rows_) {
      for (const Line column : columns_) visit(output++, row, column);
    }
  }

  void for_each_input(const Line& row, const Line& column, const auto& visit) const {
    for (Index i = row.inputs.begin; i < row.inputs.end; i += row_step_) {
      for (Index j = column.inputs.begin; j < column.inputs.end; j += column_step_) {
        visit(i * width_ + j);
      }
    }
  }

  std::vector<Line> rows_, columns_;
  Index width_, row_step_, column_step_;
  /// Of the rows and the columns, if the vector kernel applies.
  std::vector<LineTable> tables_;
};

template <typename T>
void pool_as(const PoolArgs& args) {
  const PlanePooler pooler(args);
  const Index inputs = args.rows.inputs * args.columns.inputs;
  const Index outputs = args.rows.outputs * args.columns.outputs;
  const bool converts = args.x.dtype() != dtype_of<T>();
  parallel_for(args.x.size(0), inputs + outputs, [&](Index begin, Index end) {
    std::vector<T> x_buffer(converts ? inputs : 0);
    std::vector<T> y_buffer(converts ? outputs : 0);
    for (Index plane = begin; plane < end; ++plane) {
      const Elements x = Elements(args.x) + plane * inputs;
      const Elements y = Elements(args.y) + plane * outputs;
      Index* places = data_as<Index>(args.places);
      if (places != nullptr) places += plane * outputs;
      if (args.backward) {
        T* result = x.array_or(x_buffer.data());
        std::fill_n(result, inputs, T{0});
        pooler.spread(read(y, outputs, y_buffer.data()), places, result);
        write(result, inputs, x);
      } else {
        const T* values = read(x, inputs, x_buffer.data());
        T* result = y.array_or(y_buffer.data());
        places != nullptr ? pooler.take_highest(values, result, places)
                          : pooler.average(values, result);
        write(result, outputs, y);
      }
    }
  });
}

}  // namespace

void pool(const PoolArgs& args) {
  args.x.dtype() == DType::f64 ? pool_as<double>(args) : pool_as<float>(args);
}

}  // namespace wick::cpu
