// The piecewise cubic f that minimises sum w (y - f(x))^2 + alpha * integral of f''(x)^2.
#pragma once

#include "smoothers/spline_sums.hpp"

namespace linfast {

// One piece for each knot, which ends there, and one beyond the last. The outer two are lines.
struct SplineCurve {
  // A piece is a cubic for the value and then a sextic for its variance, from the constant up, in
  // t = (x - its knot) / (its width). The outer pieces take their neighbour's width.
  static constexpr Index kPieceSize = 11;

  void evaluate(const Batch& batch, int threads, double* value, double* variance) const;

  std::vector<double> origin, knots, pieces;
};

struct SplineFit {
  SplineCurve curve;
  double alpha, df, df_resid, rss;
  std::vector<double> finer_knots;  // to sum again with, or none if these knots were enough
};

// With `df` degrees of freedom, or as near as the knots allow. Without, by generalised
// cross-validation.
SplineFit fit_spline(const SplineSums& sums, std::optional<double> df);

}  // namespace linfast
