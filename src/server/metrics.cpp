#include "server/metrics.h"

#include <algorithm>
#include <array>

#include "core/fail.h"

namespace wick::server {

Histogram::Bounds Histogram::durations() {
  return {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.0075, 0.01, 0.015, 0.025, 0.05, 0.075,
          0.1,    0.15,    0.25,   0.5,   0.75,   1,     2.5,    5,    10,    30,    60,   300};
}

Histogram::Bounds Histogram::powers_of_two(std::int64_t largest) {
  Bounds bounds = {1};
  while (bounds.back() < static_cast<double>(largest)) bounds.push_back(bounds.back() * 2);
  return bounds;
}

void Histogram::observe(double value) {
  const auto bucket = std::ranges::lower_bound(bounds_, value) - bounds_.begin();
  const std::lock_guard lock(mutex_);
  ++counts_[static_cast<std::size_t>(bucket)];
  sum_ += value;
}

std::string Histogram::render(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  std::string text;
  std::int64_t count = 0;
  for (std::size_t i = 0; i < counts_.size(); ++i) {
    count += counts_[i];
    const std::string bound = i < bounds_.size() ? fmt::format("{}", bounds_[i]) : "+Inf";
    text += fmt::format("{}_bucket{{le=\"{}\"}} {}\n", name, bound, count);
  }
  return text + fmt::format("{0}_sum {1}\n{0}_count {2}\n", name, sum_, count);
}

Counter& Metrics::counter(const std::string& name, std::string_view help,
                          const std::string& labels) {
  const std::lock_guard lock(mutex_);
  return family(name, help, Kind::counter).counters[labels];
}

Histogram& Metrics::histogram(const std::string& name, std::string_view help,
                              Histogram::Bounds bounds) {
  const std::lock_guard lock(mutex_);
  std::optional<Histogram>& histogram = family(name, help, Kind::histogram).histogram;
  return histogram ? *histogram : histogram.emplace(std::move(bounds));
}

void Metrics::watch(const std::string& name, std::string_view help, Kind kind,
                    std::function<std::int64_t()> read) {
  const std::lock_guard lock(mutex_);
  family(name, help, kind).readers.push_back(std::move(read));
}

std::string Metrics::render() const {
  constexpr std::array kKinds = {"counter", "gauge", "histogram"};
  const std::lock_guard lock(mutex_);
  std::string text;
  for (const auto& [name, entry] : families_) {
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, entry.help,
                        kKinds[static_cast<std::size_t>(entry.kind)]);
    for (const auto& [labels, count] : entry.counters) {
      text += labels.empty() ? fmt::format("{} {}\n", name, count.load())
                             : fmt::format("{}{{{}}} {}\n", name, labels, count.load());
    }
    if (entry.histogram) text += entry.histogram->render(name);
    std::int64_t total = 0;
    for (const auto& read : entry.readers) total += read();
    if (!entry.readers.empty()) text += fmt::format("{} {}\n", name, total);
  }
  return text;
}

Metrics::Family& Metrics::family(const std::string& name, std::string_view help, Kind kind) {
  const auto [entry, is_new] = families_.try_emplace(name);
  if (is_new) {
    entry->second.kind = kind;
    entry->second.help = help;
  }
  return entry->second;
}

}  // namespace wick::server
