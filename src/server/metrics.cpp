#include "server/metrics.h"

#include <algorithm>
#include <array>

#include "core/fail.h"

namespace wick::server {
namespace {

template <typename Number>
std::string sample_line(std::string_view name, std::string_view labels, Number value) {
  return labels.empty() ? fmt::format("{} {}\n", name, value)
                        : fmt::format("{}{{{}}} {}\n", name, labels, value);
}

}  // namespace

std::string metric_label(std::string_view key, std::string_view value) {
  std::string escaped;
  for (const char c : value) {
    if (c == '"' || c == '\\' || c == '\n') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
  }
  return fmt::format(R"({}="{}")", key, escaped);
}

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

std::string Histogram::render(std::string_view name, std::string_view labels) const {
  const std::lock_guard lock(mutex_);
  std::string text;
  std::int64_t count = 0;
  for (std::size_t i = 0; i < counts_.size(); ++i) {
    count += counts_[i];
    const std::string bound = i < bounds_.size() ? fmt::format("{}", bounds_[i]) : "+Inf";
    text += fmt::format("{}_bucket{{{}{}le=\"{}\"}} {}\n", name, labels, labels.empty() ? "" : ",",
                        bound, count);
  }
  return text + sample_line(fmt::format("{}_sum", name), labels, sum_) +
         sample_line(fmt::format("{}_count", name), labels, count);
}

Counter& Metrics::counter(const std::string& name, std::string_view help,
                          const std::string& labels) {
  const std::lock_guard lock(mutex_);
  return family(name, help, Kind::counter).counters[labels];
}

Histogram& Metrics::histogram(const std::string& name, std::string_view help,
                              const Histogram::Bounds& bounds, const std::string& labels) {
  const std::lock_guard lock(mutex_);
  auto& histograms = family(name, help, Kind::histogram).histograms;
  return histograms.try_emplace(labels, bounds).first->second;
}

void Metrics::watch(const std::string& name, std::string_view help, Kind kind,
                    std::function<std::int64_t()> read, const std::string& labels) {
  const std::lock_guard lock(mutex_);
  family(name, help, kind).readers[labels].push_back(std::move(read));
}

std::string Metrics::render() const {
  constexpr std::array kKinds = {"counter", "gauge", "histogram"};
  const std::lock_guard lock(mutex_);
  std::string text;
  for (const auto& [name, entry] : families_) {
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, entry.help,
                        kKinds[static_cast<std::size_t>(entry.kind)]);
    for (const auto& [labels, count] : entry.counters) {
      text += sample_line(name, labels, count.load());
    }
    for (const auto& [labels, histogram] : entry.histograms) text += histogram.render(name, labels);
    for (const auto& [labels, readers] : entry.readers) {
      std::int64_t total = 0;
      for (const auto& read : readers) total += read();
      text += sample_line(name, labels, total);
    }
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
