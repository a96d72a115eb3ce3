#include "smoothers/spline.hpp"

#include <algorithm>
#include <cmath>

#include "smoothers/spline_system.hpp"

namespace linfast {
namespace {

using Four = SplineSystem::Four;
using Solution = SplineSystem::Solution;

// Logarithms of penalties: one that leaves a line, the step of a search, and its end.
constexpr double kStiffest = 12, kStep = 1.5, kSlackest = -200;

// A search tries so many penalties at a time, on any instruction set.
constexpr int kTrials = 8;

std::array<double, kTrials> spaced(double first, double step) {
  std::array<double, kTrials> places;
  for (int k = 0; k < kTrials; ++k) places[k] = first + k * step;
  return places;
}

double penalty_by_gcv(const SplineSystem& system, double rows) {
  double best = kStiffest, least = kInfinity;
  // Says whether slacker penalties are worth a try.
  const auto try_places = [&](const std::array<double, kTrials>& places) {
    const std::vector<Solution> solutions = system.solve(places);
    for (int k = 0; k < kTrials; ++k) {
      // As the fit nears interpolation, the score tends to 0 / 0 and can dip by chance.
      const double df = solutions[k].df, score = solutions[k].rss / std::pow(1 - df / rows, 2);
      if (df < 0.9 * rows && score < least) best = places[k], least = score;
      if (!(df < std::min(system.most_df - 0.01, 0.9 * rows))) return false;
    }
    return true;
  };
  for (double place = 0; place > kSlackest && try_places(spaced(place, -kStep));)
    place -= kTrials * kStep;
  if (best >= 0) return kStiffest;
  for (double reach = kStep; reach > 0.01; reach /= (kTrials + 1) / 2.0) {
    const double step = 2 * reach / (kTrials + 1);
    try_places(spaced(best + reach - step, -step));
  }
  return best;
}

double penalty_for_df(const SplineSystem& system, double df) {
  // How many of the trials, which get slacker by `step`, are still too stiff.
  const auto too_stiff = [&](double first, double step) {
    const std::vector<Solution> solutions = system.solve(spaced(first, -step));
    const auto enough = [&](const Solution& solution) { return !(solution.df < df - 1e-7); };
    return double(std::ranges::find_if(solutions, enough) - solutions.begin());
  };
  double enough = kStiffest, step = 4 * kStep;
  for (double count = kTrials; count == kTrials && enough > kSlackest; enough -= count * step)
    count = too_stiff(enough, step);
  while (enough < kStiffest && step > 1e-9) {
    step /= kTrials + 1;
    enough += (kTrials - too_stiff(enough + kTrials * step, step)) * step;
  }
  return enough;
}

// With a knot at each row, the curve would also sag between our knots, like a clamped beam that is
// loaded by the residuals. Cuts the intervals where it could sag by much. Empty if there are none.
std::vector<double> finer_knots(const SplineSums& sums, const SplineSystem& system,
                                const Solution& solution, double log_penalty) {
  constexpr double kTolerance = 3e-4, kMostParts = 32;
  std::vector<double> knots{sums.knots[0]};
  for (std::size_t k = 1; k < sums.knots.size(); ++k) {
    const auto& p = sums.intervals[k].powers;
    const double inside = -(p[3] + 3 * p[4] + 3 * p[5] + p[6]) + 1e-14 * p[3];  // w (-t (1 + t))^3
    const double load = std::sqrt(solution.cubics[k].rss * std::max(inside, 0.0) / system.weight);
    const double width = (sums.knots[k] - sums.knots[k - 1]) / system.range;
    const double excess = load * std::pow(width, 3) / 24 / std::exp(log_penalty) / kTolerance;
    const double parts =
        excess > system.deviation
            ? std::min(std::ceil(2 * std::cbrt(excess / system.deviation)), kMostParts)
            : 1;
    for (double part = 1; part <= parts; ++part)
      if (const double knot = std::lerp(sums.knots[k - 1], sums.knots[k], part / parts);
          knot > knots.back())
        knots.push_back(knot);
  }
  return knots.size() > sums.knots.size() ? knots : std::vector<double>{};
}

// Adds factor times the square of the polynomial c to a piece's variance.
void add_square(const Four& c, double factor, double* piece) {
  for (int i = 0; i < 4; ++i)
    for (int j = 0; j < 4; ++j) piece[4 + 6 - i - j] += factor * c[i] * c[j];
}

}  // namespace

SplineFit fit_spline(const SplineSums& sums, std::optional<double> df) {
  const SplineSystem system(sums);
  const double rows = double(sums.rows);
  const double place = df ? penalty_for_df(system, *df) : penalty_by_gcv(system, rows);
  constexpr double kNudge = 1e-3;
  const double places[] = {place, place + std::log1p(-kNudge), place + std::log1p(kNudge)};
  const std::vector<Solution> solutions = system.solve(places, true);
  const Solution& solution = solutions[0];

  const Index count = std::ssize(sums.knots);
  std::vector<double> pieces((count + 1) * SplineCurve::kPieceSize);
  const auto of_piece = [&](Index k, const Four& c) {
    return k < count ? c : Four{0, 0, c[2], c[3]};
  };
  for (Index k = 0; k <= count; ++k) {
    const Four c = of_piece(k, solution.cubics[std::min(k, count - 1)].coefficients);
    std::reverse_copy(c.begin(), c.end(), &pieces[k * SplineCurve::kPieceSize]);
  }

  // With A = G + alpha P, the coefficients have the covariance inv(A) G inv(A). That is the
  // derivative of alpha inv(A) in alpha, whose band a central difference gives.
  double squared_trace = 0;
  for (const double nudge : {-kNudge, kNudge}) {
    const Solution& near = solutions[nudge < 0 ? 1 : 2];
    const double factor = (1 + nudge) / (2 * nudge);
    squared_trace += factor * near.df;
    for (Index k = 0; k <= count; ++k)
      for (const Four& direction : near.cubics[std::min(k, count - 1)].spread)
        add_square(of_piece(k, direction), factor / system.weight,
                   &pieces[k * SplineCurve::kPieceSize]);
  }
  return {{sums.origin, sums.knots, std::move(pieces)},
          std::exp(place) * system.weight * std::pow(system.range, 3),
          solution.df,
          rows - 2 * solution.df + squared_trace,
          solution.rss * system.weight,
          finer_knots(sums, system, solution, place)};
}

void SplineCurve::evaluate(const Batch& batch, int threads, double* value, double* variance) const {
  const Index count = std::ssize(knots);
  answer_rows(
      batch, origin, threads, value, variance,
      [&](const double* x, Index, const double*, Index rows, double* values, double* variances) {
        for (Index i = 0; i < rows; ++i) values[i] = double(count_below(knots.data(), count, x[i]));
        for (Index i = 0; i < rows; ++i) {
          const Index k = Index(values[i]), end = std::clamp<Index>(k, 1, count - 1);
          const double t = (x[i] - knots[std::min(k, count - 1)]) / (knots[end] - knots[end - 1]);
          const double* c = &pieces[k * kPieceSize];
          values[i] = c[0] + t * (c[1] + t * (c[2] + t * c[3]));
          if (!variances) continue;
          double sum = 0;
          for (Index j = kPieceSize - 1; j >= 4; --j) sum = sum * t + c[j];
          variances[i] = sum >= 0 ? sum : kUndefined;
        }
      });
}

}  // namespace linfast
