// The covariance of a linear model's coefficients for one target, and what follows from it.
#pragma once

#include "models/linear_model.hpp"

namespace linfast {

// Held for the slopes and then the model's value at `centre`. In that form it keeps its digits for
// predictors that lie far from zero.
struct Covariance {
  std::vector<double> centre;
  Symmetric matrix;
  Precision precision;  // that products with it need

  // The same about another centre. About zero, the last entry is the intercept's.
  Covariance about(const std::vector<double>& other) const;

  // About the point that tiles of this batch are shifted by: the centre, but zero for terms.
  Covariance about_shift_of(const Batch& batch) const;

  // This matrix on both sides of `meat`.
  Covariance sandwich(const Symmetric& meat, int threads) const;
};

// Writes the variance of the fitted value of each row, or NaN if it has a missing value.
void fitted_variance(const Covariance& covariance, const Batch& batch, int threads, double* out);

// d' (R V R')^-1 d, where d = R b - values. Each row of R weighs the intercept and then the slopes.
// NaN if R V R' is singular.
double wald_statistic(const LinearModel& model, Index target, const Covariance& covariance,
                      const std::vector<std::vector<double>>& restrictions,
                      const std::vector<double>& values, int threads);

}  // namespace linfast
