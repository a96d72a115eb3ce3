// Ridge, lasso and elastic net from moments, at one strength of the penalty or along a path.
#pragma once

#include "models/least_squares.hpp"

namespace linfast {

struct Penalty {
  bool intercept;
  bool standardize;      // penalise each slope times its column's spread
  double l1_ratio = 0;   // zero for ridge, whose strength does not grow with the rows' weight
  double tolerance = 0;  // of the duality gap, as a share of the target's sum of squares
  Index max_sweeps = 0;  // at each strength
};

struct Path {
  std::vector<double> slopes;  // by strength, then target, then predictor
  std::vector<double> errors;  // by strength: on the held-out rows, the mean over the targets
  std::vector<double> gaps;    // by strength: the largest share among the targets
  std::vector<Index> sweeps;   // by strength
  bool converged = true;
};

// Strengths that run from nearly no slopes to nearly no penalty.
std::vector<double> default_strengths(const Moments& moments, const Penalty& penalty);

struct Split {
  Moments training, held_out;
};

// The path on all the rows, and then that of each split, which has errors in place of slopes.
// The strengths decrease.
std::vector<Path> fit_paths(const Moments& all, const std::vector<Split>& splits,
                            const Penalty& penalty, const std::vector<double>& strengths,
                            int threads);

// Ridge at one strength, as accurate as least squares. Its sums of squares include the penalty.
LeastSquares fit_ridge(const Moments& moments, const Penalty& penalty, double strength,
                       int threads);

// The model with these slopes, one target after another, and the best intercepts for them.
LinearModel model_with_slopes(const Moments& moments, bool intercept, const double* slopes);

// The weighted sum of the squared residuals of one target, on the rows that `moments` summarise.
double squared_error(const LinearModel& model, Index target, const Moments& moments);

}  // namespace linfast
