// Kernel regression and local linear regression: the rows, a rule, and the choice of bandwidth.
#pragma once

#include <memory>

#include "smoothers/local_surface.hpp"

namespace linfast {

struct LocalOptions {
  // Without units: each column's standard deviation, times a cross-validated factor unless the rule
  // has neighbours.
  LocalRule rule;
  int reweightings = 0;  // lowess's rounds against outliers
};

// The fit's quality at the training rows.
struct LocalNoise {
  double df, df_resid;
  double sigma;  // of a row of weight one
  double scale;  // times the root of an estimate's variance, its standard error
};

// Immutable, and safe to share between threads.
class LocalSmoother {
 public:
  LocalSmoother(PointCollector& rows, LocalOptions options, int threads);

  // From the accessors of another. `robustness` is empty if that was not reweighted.
  LocalSmoother(std::vector<double> origin, Points ordered, LocalRule rule,
                Buffer<double> robustness, int threads);

  const std::vector<double>& origin() const { return origin_; }
  const PointTree& tree() const { return *tree_; }
  const LocalRule& rule() const { return surface_->rule(); }
  const Buffer<double>& robustness() const { return robustness_; }

  void evaluate(const Batch& batch, int threads, double* value, double* variance) const;
  LocalNoise noise(int threads) const;

 private:
  void measure_target();
  std::vector<double> cross_validated_units(LocalRule rule, int threads) const;
  Buffer<double> robustness_of_fit(int threads) const;
  double typical_window() const;
  void require_work(double places, const char* advice) const;
  void settle(const LocalRule& rule, int threads);

  std::vector<double> origin_;
  std::unique_ptr<PointTree> tree_;
  std::unique_ptr<Surface> surface_;
  Buffer<double> robustness_;  // each row's factor from the last reweighting
  double deviation_ = 0;       // of y, from a sample
  double tolerance_ = 0;
};

}  // namespace linfast
