// Methods that descend to a nearby stationary point. None returns a rough tangent.
#pragma once

#include "nonlinear/problem.hpp"

namespace linfast::nonlinear {

// Distances to the minimum, in standard errors: the one to aim for, and the one that is accepted
// where rounding stops all progress.
inline constexpr double kAim = 1e-8, kEnough = 1e-3;

// Why a point is no determined minimum.
enum class Failure { none, wrong_jacobian, exhausted, undetermined, stuck, saddle };

struct Descent {
  Tangent tangent;
  Index iterations;
  Failure failure = Failure::none;

  bool failed() const { return failure != Failure::none; }
};

bool has_arrived(const Tangent& tangent);

// Steps are damped by the longest that each column of J has been or, if `relative`, by how much
// they change each parameter in proportion.
struct Damping {
  double first = 1e-3;
  bool relative = false;
};

Descent levenberg_marquardt(Tangent tangent, Index most, Damping damping = {});

// The loss about a tangent's point, as a function of its free parameters, in units in which it has
// the same curvature in each.
class ScaledLoss {
 public:
  explicit ScaledLoss(const Tangent& origin);

  Index size() const { return std::ssize(scale_); }
  Point params(const Point& z) const { return origin_.problem->curve().clip(unclipped(z)); }
  double value(const Point& z) const;
  Point gradient(const Point& z) const;
  Point curvature(const Point& z, const Point& direction) const;  // the Hessian times `direction`

 private:
  Point unclipped(const Point& z) const;

  Tangent origin_;
  Point scale_;
};

// Goes from zero for at most so many iterations. Returns the point, and how many it took.
using Optimiser = std::function<std::pair<Point, Index>(const ScaledLoss&, Index most)>;

// Backtracks from the Barzilai-Borwein length until the loss falls enough.
std::pair<Point, Index> steepest_descent(const ScaledLoss& loss, Index most);

// Starts the optimiser afresh now and then, with new units and the bounds that hold at that point.
Descent line_search(Tangent tangent, Index most, const Optimiser& optimiser);

}  // namespace linfast::nonlinear
