#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace wick::server {

using Counter = std::atomic<std::int64_t>;

class Histogram {
 public:
  /// Upper bounds, in rising order.
  using Bounds = std::vector<double>;

  /// From 100 microseconds to several minutes, in seconds.
  static Bounds durations();
  /// 1, 2, 4 and so on, until `largest` is covered.
  static Bounds powers_of_two(std::int64_t largest);

  explicit Histogram(Bounds bounds) : bounds_(std::move(bounds)), counts_(bounds_.size() + 1) {}

  void observe(double value);
  std::string render(std::string_view name, std::string_view labels) const;

 private:
  const Bounds bounds_;
  mutable std::mutex mutex_;
  std::vector<std::int64_t> counts_;
  double sum_ = 0;
};

/// As in `model="a"`, for a value that may need escapes.
std::string metric_label(std::string_view key, std::string_view value);

/// Figures in Prometheus's text format. Any thread may use them, and references stay valid.
class Metrics {
 public:
  enum class Kind : std::uint8_t { counter, gauge, histogram };

  /// Each gives the same one when asked again. `labels` is spelt as in `method="batch"`, and never
  /// holds a client's text.
  Counter& counter(const std::string& name, std::string_view help, const std::string& labels = {});
  Histogram& histogram(const std::string& name, std::string_view help,
                       const Histogram::Bounds& bounds, const std::string& labels = {});
  /// A figure that is kept elsewhere. `read` has to be quick. Several with the same name and labels
  /// add up.
  void watch(const std::string& name, std::string_view help, Kind kind,
             std::function<std::int64_t()> read, const std::string& labels = {});

  std::string render() const;

 private:
  /// It has one of the three sources, by their labels.
  struct Family {
    Kind kind = Kind::counter;
    std::string help;
    std::map<std::string, Counter> counters;
    std::map<std::string, Histogram> histograms;
    std::map<std::string, std::vector<std::function<std::int64_t()>>> readers;
  };

  Family& family(const std::string& name, std::string_view help, Kind kind);

  mutable std::mutex mutex_;
  std::map<std::string, Family> families_;
};

}  // namespace wick::server
