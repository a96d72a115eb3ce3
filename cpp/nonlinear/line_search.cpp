#include <cmath>

#include "linalg/dense.hpp"
#include "nonlinear/descent.hpp"

namespace linfast::nonlinear {
namespace {

constexpr Index kRound = 100;  // iterations in one set of units
constexpr Index kMemory = 10;  // a step must fall below the highest of so many recent losses

double inner(const Point& a, const Point& b) { return dot(a.data(), b.data(), std::ssize(a)); }

}  // namespace

ScaledLoss::ScaledLoss(const Tangent& origin) : origin_(origin) {
  for (const Index j : origin.free) scale_.push_back(std::sqrt(origin.gain) / origin.norms[j]);
}

Point ScaledLoss::unclipped(const Point& z) const {
  Point point = origin_.params;
  for (Index a = 0; a < size(); ++a) point[origin_.free[a]] += z.at(a) * scale_[a];
  return point;
}

double ScaledLoss::value(const Point& z) const {
  return std::min((origin_.problem->loss(params(z)) - origin_.loss) / origin_.gain, 1e100);
}

Point ScaledLoss::gradient(const Point& z) const {
  const Point wanted = unclipped(z), point = params(z);
  const std::optional<Tangent> there = origin_.problem->tangent(point, &origin_);
  Point slope(size());
  for (Index a = 0; there && a < size(); ++a)
    if (const Index j = origin_.free[a]; point[j] == wanted[j])
      slope[a] = there->gradient(j) * scale_[a] / origin_.gain;
  return slope;
}

Point ScaledLoss::curvature(const Point& z, const Point& direction) const {
  double length = kInfinity;
  for (Index a = 0; a < size(); ++a)
    length =
        std::min(length, origin_.unit(origin_.free[a]) / std::abs(direction.at(a) * scale_[a]));
  if (length == kInfinity) return Point(size());
  const Point ahead = gradient(along(z, length, direction));
  const Point change = along(ahead, -1, gradient(along(z, -length, direction)));
  return along(Point(size()), 0.5 / length, change);
}

std::pair<Point, Index> steepest_descent(const ScaledLoss& loss, Index most) {
  Point z(loss.size()), slope = loss.gradient(z);
  std::vector<double> recent(kMemory, loss.value(z));
  double length = 0.25;
  for (Index done = 1; done <= most; ++done) {
    const double highest = std::ranges::max(recent), steepness = inner(slope, slope);
    double value;
    while ((value = loss.value(along(z, -length, slope))) > highest - 1e-4 * length * steepness)
      if ((length /= 4) < 1e-20) return {z, done};
    z = along(z, -length, slope);
    recent[done % kMemory] = value;
    const Point next = loss.gradient(z);
    if (inner(next, next) < 1e-16) return {z, done};
    const double flattening = inner(slope, along(slope, -1, next));
    length *= flattening > 0 ? steepness / flattening : 4;
    slope = next;
  }
  return {z, most};
}

Descent line_search(Tangent tangent, Index most, const Optimiser& optimiser) {
  Index done = 0;
  while (done < most && !has_arrived(tangent)) {
    const ScaledLoss loss(tangent);
    auto [z, iterations] = optimiser(loss, std::min(most - done, kRound));
    // As where a bound puts a kink in the line.
    if (!(loss.value(z) < 0)) z = steepest_descent(loss, 1).first;
    done += std::max<Index>(iterations, 1);
    std::optional<Tangent> there = tangent.problem->tangent(loss.params(z), &tangent);
    if (!there || !(there->loss < tangent.loss)) break;
    tangent = std::move(*there);
  }
  return {std::move(tangent), done};
}

}  // namespace linfast::nonlinear
