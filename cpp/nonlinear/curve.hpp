// The user's model, as the core sees it.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <vector>

#include "base/buffer.hpp"

namespace linfast::nonlinear {

inline constexpr double kEpsilon = 0x1p-52, kInfinity = std::numeric_limits<double>::infinity();

using Point = std::vector<double>;  // a value for each parameter

// Some borrowed rows. None is missing or has a weight of zero.
struct Rows {
  void* x;  // only the curve knows its form
  Index count;
  const double *y, *weights;  // null weights are ones
};

// Calls its argument with each batch of the rows, in the same order every time.
using Pass = std::function<void(const std::function<void(const Rows&)>&)>;

// It is only called from the thread that started the fit, and only within the bounds.
struct Curve {
  virtual ~Curve() = default;

  // Writes a value for each row, which is NaN if the model's arithmetic fails.
  virtual void values(const Rows& rows, const Point& params, double* out) = 0;

  // Writes the derivatives by each parameter in turn. Only if `has_jacobian`.
  virtual void jacobian(const Rows& rows, const Point& params, double* out) = 0;

  Point clip(Point params) const {
    for (Index j = 0; j < std::ssize(params); ++j)
      params[j] = std::min(std::max(params[j], lower[j]), upper[j]);
    return params;
  }

  Point lower, upper;
  bool has_jacobian = false;
  double epsilon = kEpsilon;  // of the coarsest type that the values have come in
};

// from + length * step
inline Point along(Point from, double length, const Point& step) {
  for (Index j = 0; j < std::ssize(from); ++j) from[j] += length * step[j];
  return from;
}

inline double square(double x) { return x * x; }

}  // namespace linfast::nonlinear
