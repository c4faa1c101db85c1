// Metrics in Prometheus's text format.
#pragma once

#include <fmt/core.h>
#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

namespace cellsync {

constexpr const char* kMetricsContentType = "text/plain; version=0.0.4; charset=utf-8";

class MetricsPage {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  explicit MetricsPage(std::string pipeline) : pipeline_(std::move(pipeline)) {}

  MetricsPage& Counter(std::string_view name, std::string help) {
    return Family(name, std::move(help), prometheus::MetricType::Counter);
  }
  MetricsPage& Gauge(std::string_view name, std::string help) {
    return Family(name, std::move(help), prometheus::MetricType::Gauge);
  }
  void Histogram(std::string_view name, std::string help, const prometheus::Histogram& histogram) {
    Histograms(name, std::move(help)).AddHistogram(histogram);
  }
  MetricsPage& Histograms(std::string_view name, std::string help) {
    return Family(name, std::move(help), prometheus::MetricType::Histogram);
  }
  void AddHistogram(const prometheus::Histogram& histogram, Labels labels = {}) {
    Series(histogram.Collect(), std::move(labels));
  }

  // Adds a series to the latest counter or gauge.
  template <typename Number>
  void Add(Number value, Labels labels = {}) {
    prometheus::ClientMetric series;
    series.counter.value = series.gauge.value = static_cast<double>(value);
    Series(std::move(series), std::move(labels));
  }

  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  MetricsPage& Family(std::string_view name, std::string help, prometheus::MetricType type) {
    families_.push_back({.name = fmt::format("cellsync_{}", name),
                         .help = std::move(help),
                         .type = type,
                         .metric = {}});
    return *this;
  }

  void Series(prometheus::ClientMetric series, Labels labels) {
    series.label = std::move(labels);
    series.label.push_back({"pipeline", pipeline_});
    families_.back().metric.push_back(std::move(series));
  }

  const std::string pipeline_;
  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace cellsync
