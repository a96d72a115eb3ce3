#include "nonlinear/verdict.hpp"

#include <cmath>

#include "linalg/jacobi.hpp"

namespace linfast::nonlinear {
namespace {

// A wrong Jacobian has its own stationary points, and gives wrong errors.
bool jacobian_is_wrong(const Tangent& tangent) {
  const std::optional<Tangent> check = tangent.problem->numerical_tangent(tangent);
  if (!check) return false;
  for (Index j = 0; j < tangent.size(); ++j) {
    const double slack = 10 * (1e-5 + 10 * check->differences[j].error) * check->norms[j];
    if (std::abs(check->norms[j] - tangent.norms[j]) > slack ||
        std::abs(check->gradient(j) - tangent.gradient(j)) > slack * std::sqrt(check->loss))
      return true;
  }
  return tangent.is_within(kEnough) && !check->is_within(10 * kEnough);
}

// The matrix of a quadratic form, in the basis of `steps`.
std::vector<Point> matrix_of(const std::vector<Point>& steps,
                             const std::function<double(const Point&)>& form) {
  std::vector<Point> matrix(steps.size(), Point(steps.size()));
  for (std::size_t i = 0; i < steps.size(); ++i) {
    matrix[i][i] = form(steps[i]);
    for (std::size_t j = 0; j < i; ++j)
      matrix[i][j] = matrix[j][i] =
          (form(along(steps[i], 1, steps[j])) - matrix[i][i] - matrix[j][j]) / 2;
  }
  return matrix;
}

// Whether the loss curves nearly as the linear problem's does, which rises by `rise` along each
// step. The known gradient stands in for the far side of each step, which halves the cost.
bool is_nearly_linear(const Tangent& tangent, const std::vector<Point>& steps, double rise) {
  Problem& problem = *tangent.problem;
  const auto excess = [&](const Point& step) {
    const Point end = along(tangent.params, 1, step);
    if (end != problem.curve().clip(end)) return kInfinity;
    return (problem.loss(end) - tangent.loss + tangent.predicted_gain(step)) / rise;
  };
  double squares = 0;
  for (const Point& row : matrix_of(steps, excess))
    for (const double entry : row) squares += square(entry);
  return squares < 0.25;
}

}  // namespace

Failure failure_at(const Tangent& tangent, bool exhausted) {
  if (tangent.problem->curve().has_jacobian && jacobian_is_wrong(tangent))
    return Failure::wrong_jacobian;
  const bool stationary = tangent.is_within(kEnough);
  if (exhausted && !stationary) return Failure::exhausted;
  for (const bool open : tangent.undetermined())
    if (open) return Failure::undetermined;
  return stationary ? Failure::none : Failure::stuck;
}

std::optional<Point> way_down(const Tangent& tangent) {
  Problem &problem = *tangent.problem, &sample = problem.sampled();
  const double noise = problem.loss_noise(tangent.loss);
  if (tangent.loss < 1e6 * noise || tangent.free.empty()) return {};
  const double rise = std::max(1e-8 * tangent.loss, 1e4 * noise);
  std::vector<Point> steps = tangent.directions();
  for (Point& step : steps) step = along(Point(tangent.size()), std::sqrt(rise), step);
  if (&sample == &problem && is_nearly_linear(tangent, steps, rise)) return {};

  const auto moved = [&](double length, const Point& step) {
    return problem.curve().clip(along(tangent.params, length, step));
  };
  const double here = sample.loss(tangent.params);
  std::vector<Point> hessian = matrix_of(steps, [&](const Point& step) {
    const double ahead = sample.loss(moved(1, step)) - here;
    return ahead + (sample.loss(moved(-1, step)) - here);
  });
  for (Point& row : hessian)
    for (double& entry : row) entry = std::isfinite(entry) ? entry : 0;
  const std::vector<Eigenpair> pairs = eigenpairs(std::move(hessian));
  if (pairs.front().value > 0.01 * pairs.back().value) return {};

  Point step(tangent.size());
  for (std::size_t i = 0; i < steps.size(); ++i) step = along(step, pairs[0].vector[i], steps[i]);
  for (const double length : {1000, -1000, 100, -100, 10, -10, 1, -1})
    if (Point end = moved(length, step);
        problem.loss(end) < tangent.loss - 10 * noise - 2 * tangent.gain)
      return end;
  return {};
}

}  // namespace linfast::nonlinear
