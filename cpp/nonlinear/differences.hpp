// Derivatives from a curve's values. Each is written times twice its step, in the units of y.
#pragma once

#include "nonlinear/curve.hpp"

namespace linfast::nonlinear {

// A step for one parameter, and the relative error of the derivative that it gives.
struct Difference {
  double step;  // a power of two, so that scaling by it is exact
  double error = kInfinity;

  bool has_slope() const { return error < 1; }
  double unit() const { return 2 * step; }
};

// The squared norms of a stencil's first and second differences, and of its values.
struct Variation {
  double change = 0, bend = 0, size = 0;
};

// The step that balances rounding against curvature, found from the model's values alone. A fixed
// share of the parameter fails where that is nearly zero, or is an offset such as a date.
// `keep` is called after each `measure` whose step is the best so far.
Difference calibrate(const Curve& curve, const Point& params, Index j, double step,
                     const std::function<Variation(double step)>& measure,
                     const std::function<void()>& keep);

// Central differences, or one-sided ones of the same order beside a bound; or else forward ones,
// which cost half as much and have half the digits.
enum class Order { second, first };

// The weighted sum of the squares.
double squares_of(const Rows& rows, const double* values);

// In all of these, `centre` holds the curve's values at `params`.
class Stencil {
 public:
  explicit Stencil(Curve& curve) : curve_(curve) {}

  // Writes one derivative of the second order, and adds to `total`.
  void measure(const Rows& rows, const Point& params, const double* centre, Index j, double step,
               double* out, Variation& total);

  // Writes every derivative in turn, from the curve's own Jacobian if `analytic`.
  void columns(const Rows& rows, const Point& params, const double* centre,
               const std::vector<Difference>& differences, Order order, bool analytic, double* out);

 private:
  void evaluate(const Rows& rows, const Point& params, Index j, double step, double* out);
  void second_order(const Rows& rows, const Point& params, const double* centre, Index j,
                    double step, double* out);
  void first_order(const Rows& rows, const Point& params, const double* centre, Index j,
                   double step, double* out);

  Curve& curve_;
  Point moved_;
  std::vector<double> bend_;  // the second difference of the last stencil
};

}  // namespace linfast::nonlinear
