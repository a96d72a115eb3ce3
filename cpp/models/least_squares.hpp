// Least squares from moments.
#pragma once

#include "linalg/factor.hpp"
#include "models/covariance.hpp"
#include "models/linear_model.hpp"
#include "moments/moments.hpp"

namespace linfast {

class LeastSquares {
 public:
  // The moments hold at least one row.
  LeastSquares(const Moments& moments, bool intercept, const FactorOptions& options);

  const LinearModel& model() const { return model_; }
  Index rank() const { return factor_.rank() + intercept_; }
  bool has_full_rank() const { return factor_.relations().empty(); }

  // For each target. A sum too small for the moments to resolve is zero.
  const std::vector<double>& residual_squares() const { return residual_squares_; }
  const std::vector<double>& explained_squares() const { return explained_squares_; }

  double log_weights() const { return moments_.counts.log_weights.hi; }

  // What inference needs. It costs more than the fit.
  struct Inverse {
    // In units of the residual variance. Zero for the dependent column of each relation.
    Covariance covariance;
    std::vector<bool> entangled;     // for each predictor, then the intercept: part of a relation
    std::vector<bool> undetermined;  // likewise: the data leave the coefficient open
    std::vector<double> inflation;   // of each slope's variance by the other predictors
    double condition;                // infinite if any columns are dependent
  };
  Inverse inverse(int threads) const;

 private:
  bool entangles_intercept(const Relation& relation, const Symmetric& inverse) const;

  Moments moments_;
  bool intercept_;
  Collinear collinear_;
  std::shared_ptr<const Symmetric> gram_;  // centred if there is an intercept
  Factor factor_;
  LinearModel model_;
  std::vector<double> residual_squares_, explained_squares_;
};

}  // namespace linfast
