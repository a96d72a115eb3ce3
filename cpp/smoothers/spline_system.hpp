// The banded system of a penalised cubic spline.
#pragma once

#include <array>
#include <span>

#include "smoothers/spline_sums.hpp"

namespace linfast {

// In units where the range of x and the total weight are one.
class SplineSystem {
 public:
  using Four = std::array<double, 4>;  // the coefficients of t^3, t^2, t and 1

  // An interval's cubic, and vectors whose outer products sum to its block of the system's inverse.
  struct Cubic {
    Four coefficients;
    std::array<Four, 4> spread;
    double rss;
  };

  struct Solution {
    std::vector<Cubic> cubics;
    double df = 0, rss = 0;
  };

  explicit SplineSystem(const SplineSums& sums);

  // A vector of penalties costs as much as one. The cubics are kept only if asked for.
  std::vector<Solution> solve(std::span<const double> log_penalties,
                              bool with_cubics = false) const;

  double range, weight = 0, most_df = 0, deviation = 0;  // the last is y's

 private:
  using Triangle = std::array<std::array<double, 5>, 4>;

  void add_interval(const IntervalSums& sums);
  void solve_lanes(const double* log_penalties, std::span<Solution> solutions) const;

  std::vector<double> widths_;
  std::vector<Triangle> data_;       // with the same sums as each interval's rows
  std::vector<double> unexplained_;  // by a free cubic in each interval
};

}  // namespace linfast
