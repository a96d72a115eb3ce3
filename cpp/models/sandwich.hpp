// Robust covariances of a fit, from one more pass over its rows.
#pragma once

#include <memory>

#include "models/covariance.hpp"
#include "models/family.hpp"

namespace linfast {

// What an estimator has summed, in a form that does not depend on the instruction set. A score has
// an entry for each predictor, and then one for the intercept.
struct ScoreSums {
  std::int64_t rows;
  std::vector<double> shift;
  Symmetric products;      // of single rows' scores
  Vector of_cluster;       // a score for each cluster
  std::vector<char> seen;  // whether each cluster had a row
};

// A row's score is its weight times its residual times [x - shift, 1]. Each estimator sums products
// of scores in its own way, and returns the covariance in units of `sigma` squared, before any
// small-sample factor.
class Sandwich {
 public:
  // For one target of a fit. `sigma` is any positive number of about the residuals' size.
  // With a family, the residual is the derivative of the row's log-likelihood, and batches are as
  // GlmForm takes them.
  struct Fit {
    LinearModel model;
    Index target;
    Covariance bread;
    double sigma;
    std::optional<Family> family{};
  };

  // The squared residuals are divided by (1 - leverage) to this power: 0, 1 or 2.
  static std::unique_ptr<Sandwich> by_rows(Fit fit, int leverage_power);

  // Scores are summed within the clusters that `add` is given.
  static std::unique_ptr<Sandwich> by_clusters(Fit fit);

  // Newey and West's estimator, with Bartlett's weights. Rows must come in order.
  static std::unique_ptr<Sandwich> by_lags(Fit fit, Index lags);

  virtual ~Sandwich() = default;

  // For by_clusters, each present row has a number in [0, labels), and `labels` never falls.
  virtual void add(const Batch& batch, const std::int32_t* codes, Index labels, int threads) = 0;

  // Estimators that have read different rows are joined by a new one, which absorbs their sums and
  // reads none itself. `codes` has its number for each of their clusters. Not for by_lags.
  virtual ScoreSums sums() = 0;
  virtual void absorb(const ScoreSums& part, const std::int32_t* codes, Index labels) = 0;

  // Call once, after at least one batch.
  virtual Covariance finish(int threads) = 0;

  std::int64_t rows = 0;      // that were present
  std::int64_t clusters = 0;  // that had such a row; known after finish
};

}  // namespace linfast
