// Non-linear least squares, from a start to a result.
#pragma once

#include "nonlinear/descent.hpp"

namespace linfast::nonlinear {

// By Levenberg-Marquardt if there is no optimiser. Nothing if the model is not finite at the start.
// On many rows, a sample's fit leads the way.
std::optional<Descent> minimise(Problem& problem, const Point& start, const Optimiser& optimiser,
                                Index most);

// The lowest point that a short descent from any of the starts reaches. The earlier wins a tie.
Point best_start(Problem& problem, const std::vector<Point>& starts);

// The inference of the linear model that is tangent to the curve.
struct Inference {
  LinearModel model;  // whose slopes are the parameters
  LeastSquares::Inverse inverse;
  Covariance unit_covariance;  // of the columns as a Stencil scales them
  Index rank;
  double sigma, loglik, r2;
};

// `data` has the moments of the rows that were fitted.
Inference infer(const Tangent& tangent, const Moments& data, int threads);

}  // namespace linfast::nonlinear
