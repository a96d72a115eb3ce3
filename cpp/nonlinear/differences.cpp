#include "nonlinear/differences.hpp"

#include <cmath>

#include "linalg/dense.hpp"

namespace linfast::nonlinear {
namespace {

constexpr double kGoodError = 3e-10;      // a little above the best that central differences reach
constexpr double kLeastChange = 1e-90;    // the square of anything smaller is not summed safely
constexpr double kForwardShare = 0x1p-8;  // of the central step: about the best forward one
constexpr int kMostTries = 40;

// The greatest that is not above the value.
double power_of_two(double value) { return value > 0 ? std::ldexp(1.0, std::ilogb(value)) : 0; }

double least_step(double value) {
  return 4 * (std::nextafter(std::abs(value), kInfinity) - std::abs(value));
}

}  // namespace

Difference calibrate(const Curve& curve, const Point& params, Index j, double step,
                     const std::function<Variation(double)>& measure,
                     const std::function<void()>& keep) {
  const double room = std::max(curve.upper[j] - params[j], params[j] - curve.lower[j]) / 2;
  Difference best{step};
  double small = 0, large = kInfinity;  // steps found too small and too large
  double stride = 0x1p10;
  for (int tries = 0; tries < kMostTries; ++tries) {
    step = power_of_two(std::min({std::max(step, least_step(params[j])), room, 1e300}));
    if (!(small < step && step < large)) break;
    const Variation found = measure(step);
    const double change = std::sqrt(found.change), bend = std::sqrt(found.bend);
    const double noise = curve.epsilon * std::sqrt(found.size);
    const bool wild = !std::isfinite(change + bend + noise) || bend > std::max(change, 100 * noise);
    double factor;
    if (wild || change <= std::max(noise, kLeastChange)) {
      factor = wild ? 1 / stride : stride;
      stride = std::min(stride * stride, 0x1p100);
    } else {
      const double rounding = noise / change, curving = square(std::max(bend, noise) / change);
      if (rounding + curving < best.error) {
        best = {step, rounding + curving};
        keep();
      }
      factor = std::max(std::cbrt(rounding / curving), bend < 4 * noise ? rounding * 1e11 : 0);
      if (best.error < kGoodError || (0.4 < factor && factor < 2.5)) break;
    }
    (factor > 1 ? small : large) = step;
    step *= factor;
    if (!(2 * small <= step && step < large)) step = std::sqrt(small) * std::sqrt(large);
  }
  return best;
}

double squares_of(const Rows& rows, const double* values) {
  if (!rows.weights) return dot(values, values, rows.count);
  constexpr Index kRun = 256;
  double total = 0, weighed[kRun];
  for (Index first = 0; first < rows.count; first += kRun) {
    const Index count = std::min(kRun, rows.count - first);
    for (Index i = 0; i < count; ++i) weighed[i] = rows.weights[first + i] * values[first + i];
    total += dot(weighed, values + first, count);
  }
  return total;
}

void Stencil::evaluate(const Rows& rows, const Point& params, Index j, double step, double* out) {
  moved_ = params;
  moved_[j] = std::clamp(params[j] + step, curve_.lower[j], curve_.upper[j]);
  curve_.values(rows, moved_, out);
}

void Stencil::second_order(const Rows& rows, const Point& params, const double* centre, Index j,
                           double step, double* out) {
  const double above = curve_.upper[j] - params[j], below = params[j] - curve_.lower[j];
  const bool central = step <= std::min(above, below);
  const double side = central || above > below ? 1 : -1;
  bend_.resize(rows.count);
  double* other = bend_.data();
  evaluate(rows, params, j, side * step, out);
  evaluate(rows, params, j, central ? -step : 2 * side * step, other);
  for (Index i = 0, count = rows.count; i < count; ++i) {
    const double near = out[i] - centre[i], far = other[i] - centre[i];
    out[i] = central ? near - far : side * (4 * near - far);
    other[i] = central ? near + far : far - 2 * near;
  }
}

void Stencil::first_order(const Rows& rows, const Point& params, const double* centre, Index j,
                          double step, double* out) {
  double forward = std::max(step * kForwardShare, least_step(params[j]));
  if (curve_.upper[j] - params[j] < params[j] - curve_.lower[j]) forward = -forward;
  evaluate(rows, params, j, forward, out);
  const double scale = 2 * step / forward;
  for (Index i = 0, count = rows.count; i < count; ++i) out[i] = (out[i] - centre[i]) * scale;
}

void Stencil::measure(const Rows& rows, const Point& params, const double* centre, Index j,
                      double step, double* out, Variation& total) {
  second_order(rows, params, centre, j, step, out);
  total.change += squares_of(rows, out);
  total.bend += squares_of(rows, bend_.data());
  total.size += squares_of(rows, centre);
}

void Stencil::columns(const Rows& rows, const Point& params, const double* centre,
                      const std::vector<Difference>& differences, Order order, bool analytic,
                      double* out) {
  const Index count = rows.count;
  if (analytic) curve_.jacobian(rows, params, out);
  for (Index j = 0; j < std::ssize(params); ++j, out += count) {
    const Difference difference = differences[j];
    if (analytic) {
      const double unit = difference.has_slope() ? difference.unit() : 0;
      for (Index i = 0; i < count; ++i) out[i] *= unit;
    } else if (!difference.has_slope()) {
      std::fill_n(out, count, 0.0);
    } else if (order == Order::first) {
      first_order(rows, params, centre, j, difference.step, out);
    } else {
      second_order(rows, params, centre, j, difference.step, out);
    }
  }
}

}  // namespace linfast::nonlinear
