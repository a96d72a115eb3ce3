#include "nonlinear/tangent.hpp"

#include <cmath>

#include "linalg/jacobi.hpp"
#include "nonlinear/problem.hpp"

namespace linfast::nonlinear {
namespace {

// A derivative that is known less well does not determine its parameter.
constexpr double kCoarsestError = 1e-4;

}  // namespace

Tangent::Tangent(Problem& whole, Point at, std::vector<Difference> steps, Moments sums)
    : problem(&whole),
      params(std::move(at)),
      differences(std::move(steps)),
      norms(size()),
      sums_(std::move(sums)),
      products_(std::make_shared<Symmetric>(sums_.uncentred())) {
  loss = squares(size());
  for (Index j = 0; j < size(); ++j) {
    const double error = differences[j].error;
    sums_.roundoff[j] = error < kCoarsestError ? std::max(10 * error, 1e-9) : 2;
    norms[j] = std::sqrt(squares(j)) / unit(j);
    if (has_slope(j) && !is_pushed_out(j, descent(j))) free.push_back(j);
  }
  if (free.empty()) {
    step.resize(size());
    return;
  }
  Solution solution = solve(free, nullptr);
  step = std::move(solution.step);
  gain = solution.gain;
}

bool Tangent::is_pushed_out(Index j, double direction) const {
  const Curve& curve = problem->curve();
  return (params[j] <= curve.lower[j] && direction < 0) ||
         (params[j] >= curve.upper[j] && direction > 0);
}

// Damping determines every parameter, so the errors of the derivatives matter only without it.
Tangent::Solution Tangent::solve(const std::vector<Index>& chosen, const Point* damping) const {
  const Index count = std::ssize(chosen);
  auto gram = std::make_shared<Symmetric>(count);
  std::vector<double> noise(count);
  Vector right(count);
  for (Index a = 0; a < count; ++a) {
    const Index j = chosen[a];
    for (Index b = a; b < count; ++b) gram->row(a)[b] = products_->row(j)[chosen[b]];
    right[a] = products_->row(j)[size()];
    if (damping)
      gram->row(a)[a] += Extended(square(std::clamp((*damping)[j] * unit(j), 1e-100, 1e100)));
    else
      noise[a] = sums_.noise(j);
  }
  Solution solution{Factor(std::move(gram), std::move(noise), count, {}), Point(size()), 0};
  auto [x, explained] = solution.factor.solve(right);
  solution.factor.resolve_dependence(x);
  for (Index a = 0; a < count; ++a) solution.step[chosen[a]] = x[a].hi * unit(chosen[a]);
  solution.gain = std::max(explained.hi, 0.0);
  return solution;
}

bool Tangent::is_within(double standard_errors) const {
  double rounding = 8 * kEpsilon * problem->y_norm();
  if (standard_errors > 1e-6) {  // a model may lose digits inside, or depend on a rounded offset
    rounding = 100 * rounding + problem->curve().epsilon * problem->y_norm();
    for (Index j = 0; j < size(); ++j) rounding += kEpsilon * norms[j] * std::abs(params[j]);
  }
  return gain <= square(standard_errors) * loss / problem->n() + square(rounding);
}

Point Tangent::damped_step(const Point& damping) const {
  Point found(size());
  for (std::vector<Index> moving = free; !moving.empty();) {
    found = solve(moving, &damping).step;
    if (!std::erase_if(moving, [&](Index j) { return is_pushed_out(j, found[j]); })) break;
  }
  return found;
}

double Tangent::predicted_gain(const Point& change) const {
  Vector scaled(size());
  Extended linear = 0.0;
  for (Index j = 0; j < size(); ++j) {
    scaled[j] = change[j] / unit(j);
    linear += scaled[j] * products_->row(j)[size()];
  }
  return (linear + linear - dot(scaled, multiply(*products_, scaled))).hi;
}

void Tangent::take_step() {
  params = along(std::move(params), 1, step);
  auto products = std::make_shared<Symmetric>(*products_);
  for (const Index j : free) products->row(j)[size()] = 0.0;
  products_ = std::move(products);
  loss -= gain;
  gain = 0;
  step.assign(size(), 0);
}

std::vector<bool> Tangent::undetermined() const {
  std::vector<bool> flags(size());
  for (Index j = 0; j < size(); ++j) flags[j] = !is_pushed_out(j, descent(j));
  if (free.empty()) return flags;
  const Factor factor = solve(free, nullptr).factor;
  const std::vector<bool> entangled = factor.relations().empty()
                                          ? std::vector<bool>(free.size())
                                          : factor.entangled(factor.inverse(1));
  for (Index a = 0; a < std::ssize(free); ++a) flags[free[a]] = entangled[a];
  return flags;
}

std::vector<Point> Tangent::directions() const {
  const Index count = std::ssize(free);
  std::vector<Point> cosines(count, Point(count)), found;
  for (Index a = 0; a < count; ++a)
    for (Index b = 0; b < count; ++b)
      cosines[a][b] = products_->at(free[a], free[b]).hi /
                      (std::sqrt(squares(free[a])) * std::sqrt(squares(free[b])));
  for (const auto& [value, vector] : eigenpairs(std::move(cosines))) {
    Point& direction = found.emplace_back(size());
    for (Index a = 0; a < count; ++a)
      direction[free[a]] = vector[a] / std::sqrt(std::max(value, 1e-14)) / norms[free[a]];
  }
  return found;
}

LeastSquares Tangent::solved(int threads) const {
  std::vector<Index> layout(size());
  for (Index j = 0; j < size(); ++j) layout[j] = has_slope(j) ? j : -1;
  return {arrange(sums_, layout, size()), false, {.threads = threads}};
}

}  // namespace linfast::nonlinear
