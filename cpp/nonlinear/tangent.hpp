// The linear problem that is tangent to a sum of squares at a point.
#pragma once

#include "models/least_squares.hpp"
#include "nonlinear/differences.hpp"

namespace linfast::nonlinear {

class Problem;

class Tangent {
 public:
  // `sums` are of [J, residuals], with each column of J times its difference's unit.
  Tangent(Problem& problem, Point params, std::vector<Difference> differences, Moments sums);

  Problem* problem;
  Point params;
  std::vector<Difference> differences;
  int age = 0;  // tangents since the steps were calibrated; if any, this one is rough

  double loss;
  Point norms;              // of the columns of J
  std::vector<Index> free;  // the parameters that have a slope, and that no bound holds back
  Point step;               // to the minimum of the linear problem
  double gain = 0;          // by how much `step` would lower the loss

  Index size() const { return std::ssize(params); }
  double unit(Index j) const { return differences[j].unit(); }
  double gradient(Index j) const { return -2 * descent(j) / unit(j); }

  // Whether `step` is no longer than this, or is lost in rounding.
  bool is_within(double standard_errors) const;

  // Minimises |residuals - J step|^2 + |damping * step|^2, without pushing at a bound.
  Point damped_step(const Point& damping) const;
  double predicted_gain(const Point& change) const;

  // Moves by a `step` that is too short to change the derivatives.
  void take_step();

  // The parameters that neither the data nor a bound pin down.
  std::vector<bool> undetermined() const;

  // Steps along which the linear problem's loss grows alike, and independently, by one.
  std::vector<Point> directions() const;

  // The linear problem in all the parameters, whatever the bounds.
  LeastSquares solved(int threads) const;

 private:
  struct Solution {
    Factor factor;
    Point step;
    double gain;
  };

  double squares(Index j) const { return products_->at(j, j).hi; }
  double descent(Index j) const { return products_->at(j, size()).hi; }
  bool has_slope(Index j) const { return squares(j) > 1e-180; }
  bool is_pushed_out(Index j, double direction) const;
  Solution solve(const std::vector<Index>& chosen, const Point* damping) const;

  Moments sums_;  // marked with the errors of the derivatives, so that the rank heeds those
  std::shared_ptr<const Symmetric> products_;
};

}  // namespace linfast::nonlinear
