#include "nonlinear/minimise.hpp"

#include <cmath>
#include <numbers>

#include "nonlinear/verdict.hpp"

namespace linfast::nonlinear {
namespace {

// How each attempt of Levenberg-Marquardt is damped, and how many iterations it may take.
constexpr Damping kAttempts[] = {{1e-3, false}, {1, true}, {1e3, false}};
constexpr Index kTurn = 1000;
constexpr Index kIterationsPerStart = 20;

// Goes on past any saddle, and says why the end is no minimum.
Descent descend(Tangent tangent, const Optimiser& optimiser, Index most, Damping damping = {}) {
  for (Index done = 0;; ++done) {
    Descent descent = optimiser ? line_search(std::move(tangent), most - done, optimiser)
                                : levenberg_marquardt(std::move(tangent), most - done, damping);
    done = descent.iterations += done;
    const Tangent& end = descent.tangent;
    descent.failure = failure_at(end, done >= most);
    const std::optional<Point> lower = descent.failed() ? std::nullopt : way_down(end);
    if (!lower) return descent;
    std::optional<Tangent> there = done < most ? end.problem->tangent(*lower, &end) : std::nullopt;
    if (!there) {
      descent.failure = Failure::saddle;
      return descent;
    }
    tangent = std::move(*there);
  }
}

// Zero is a common start, and a point where a**2, sqrt(a) or 0**a gives no slope to follow.
Tangent off_zero(const Tangent& start) {
  Point params = start.params;
  for (Index j = 0; j < start.size(); ++j)
    if (params[j] == 0 && !start.differences[j].has_slope()) params[j] = 0.1;
  if (params == start.params) return start;
  return start.problem->tangent(start.problem->curve().clip(params)).value_or(start);
}

// One bold step may lead to a plateau or a long valley, so other dampings get a turn.
Descent first_to_converge(Tangent start, const Optimiser& optimiser, Index most) {
  if (optimiser) return descend(std::move(start), optimiser, most);
  Descent best{start, 0};
  Index done = 0;
  for (const Damping& damping : kAttempts) {
    Descent other = descend(start, {}, std::min(most - done, kTurn), damping);
    const bool leads =
        !done || other.tangent.loss < best.tangent.loss * (other.failed() ? 1 : 1 + 1e-9);
    done += other.iterations;
    if (leads) best = std::move(other);
    if (!best.failed() || done >= most) break;
    start = off_zero(start);
  }
  if (best.failed() && done < most && best.iterations >= kTurn) {
    best = descend(best.tangent, {}, most - done);
    done += best.iterations;
  }
  best.iterations = done;
  return best;
}

}  // namespace

std::optional<Descent> minimise(Problem& problem, const Point& start, const Optimiser& optimiser,
                                Index most) {
  Problem& sample = problem.sampled();
  if (auto first = problem.n() > 4 * sample.n() ? sample.tangent(start) : std::nullopt) {
    const Descent guide = first_to_converge(std::move(*first), optimiser, most);
    const Tangent& end = guide.tangent;
    if (auto near = guide.failed() ? std::nullopt : problem.tangent(end.params, &end)) {
      Descent descent = descend(std::move(*near), optimiser, most, {1e-10});
      if (!descent.failed()) return descent;
    }
  }
  std::optional<Tangent> tangent = problem.tangent(start);
  if (!tangent) return {};
  return first_to_converge(std::move(*tangent), optimiser, most);
}

Point best_start(Problem& problem, const std::vector<Point>& starts) {
  Point best = starts.at(0);
  double least = kInfinity;
  for (const Point& start : starts) {
    std::optional<Tangent> tangent = problem.tangent(start);
    if (!tangent) continue;
    const Tangent end = levenberg_marquardt(std::move(*tangent), kIterationsPerStart).tangent;
    if (end.loss < least * (1 - 1e-9)) best = end.params, least = end.loss;
  }
  return best;
}

Inference infer(const Tangent& tangent, const Moments& data, int threads) {
  constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();
  const Index p = tangent.size();
  const LeastSquares solved = tangent.solved(threads);
  LeastSquares::Inverse inverse = solved.inverse(threads);
  Covariance in_units = inverse.covariance;
  for (Index i = 0; i < p; ++i) {
    for (Index j = i; j < p; ++j) {
      Extended& entry = inverse.covariance.matrix.row(i)[j];
      entry.hi = entry.hi * tangent.unit(i) * tangent.unit(j);
      entry.lo = entry.lo * tangent.unit(i) * tangent.unit(j);
    }
  }
  const double n = double(data.counts.rows), df = n - double(solved.rank()), rss = tangent.loss;
  const double total = data.centred->at(data.predictors, data.predictors).hi;
  return {{Point(p), {Vector(tangent.params.begin(), tangent.params.end())}, Vector(1, 0.0)},
          std::move(inverse),
          std::move(in_units),
          solved.rank(),
          df > 0 ? std::sqrt(rss / df) : kUndefined,
          (solved.log_weights() - n * (std::log(2 * std::numbers::pi * rss / n) + 1)) / 2,
          total > 0 ? 1 - rss / total : kUndefined};
}

}  // namespace linfast::nonlinear
