// The system is banded, and is solved by a sweep of rotations along the knots. An interval's
// unknowns are its cubic's coefficients, of which the penalty touches only the two that bend. So
// neither a heavy penalty nor knots that nearly coincide cause cancellation.
#include "smoothers/spline.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/parallel.hpp"

namespace linfast {
namespace {

// The coefficients of t^3, t^2, t and 1, in the order of elimination. Then the right-hand side.
using Row = std::array<double, 5>;
using Rows = std::array<Row, 4>;
using Four = std::array<double, 4>;

// Rotates `row` into an upper triangle.
void absorb(Rows& triangle, Row row) {
  for (int j = 0; j < 4; ++j) {
    if (row[j] == 0) continue;
    Row& top = triangle[j];
    const double length = std::sqrt(top[j] * top[j] + row[j] * row[j]);
    if (length == 0) continue;
    const double c = top[j] / length, s = row[j] / length;
    for (int k = j; k < 5; ++k)
      top[k] = c * top[k] + s * std::exchange(row[k], c * row[k] - s * top[k]);
  }
}

double dot(const Row& row, const Four& x) {
  return row[0] * x[0] + row[1] * x[1] + row[2] * x[2] + row[3] * x[3];
}

// An interval's cubic, and vectors whose outer products sum to its block of the system's inverse.
struct Cubic {
  Four coefficients;
  std::array<Four, 4> spread;
  double rss;
};

struct Solution {
  std::vector<Cubic> cubics;
  double df = 0, rss = 0;
};

// In units where the range of x and the total weight are one.
class System {
 public:
  explicit System(const SplineSums& sums);
  Solution solve(double log_penalty) const;

  double range, weight = 0, most_df = 0, deviation = 0;  // the last is y's

 private:
  void add_interval(const IntervalSums& sums);

  std::vector<double> widths_;
  std::vector<Rows> data_;           // a triangle with the same sums as each interval's rows
  std::vector<double> unexplained_;  // by a free cubic in each interval
};

System::System(const SplineSums& sums) : range(sums.knots.back() - sums.knots.front()) {
  double total = 0, squares = 0;
  for (const IntervalSums& interval : sums.intervals) {
    weight += interval.powers[0];
    total += interval.targets[0];
    squares += interval.squares;
  }
  require_squarable(std::sqrt(weight), -1);
  require_squarable(std::sqrt(squares / weight), 1);
  deviation = std::sqrt(std::max(squares / weight - std::pow(total / weight, 2), 0.0));
  for (std::size_t k = 0; k < sums.knots.size(); ++k) {
    const std::size_t end = std::max<std::size_t>(k, 1);
    widths_.push_back(std::max((sums.knots[end] - sums.knots[end - 1]) / range, 1e-60));
    add_interval(sums.intervals[k]);
  }
  most_df = std::min(most_df, double(sums.knots.size()));
}

// Cholesky from the constant up, which skips the powers that the rows do not determine.
void System::add_interval(const IntervalSums& sums) {
  Rows gram, triangle{};
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < 4; ++j) gram[i][j] = sums.powers[6 - i - j] / weight;
    gram[i][4] = sums.targets[3 - i] / weight;
  }
  double rest = sums.squares / weight;
  for (int i = 3; i >= 0; --i) {
    if (!(gram[i][i] > 1e-12 * sums.powers[6 - 2 * i] / weight)) continue;
    Row row = gram[i];
    const double root = std::sqrt(gram[i][i]);
    for (int j = 0; j < 5; ++j) row[j] = j > i && j < 4 ? 0 : row[j] / root;
    for (int k = 0; k < i; ++k)
      for (int j = 0; j < 5; ++j) gram[k][j] -= row[k] * row[j];
    rest -= row[4] * row[4];
    absorb(triangle, row);
    ++most_df;
  }
  unexplained_.push_back(rest > 1e-14 * sums.squares / weight ? rest : 0);
  data_.push_back(triangle);
}

Solution System::solve(double log_penalty) const {
  check_interrupt();
  const Index count = std::ssize(data_);
  const double root = std::exp(log_penalty / 2);
  std::vector<Rows> triangles = data_;
  for (Index k = 1; k < count; ++k) {
    // The integral of f''^2 over t in [-1, 0] is (3 a^2 + (2 b - 3 a)^2) / width^3.
    const double stiffness = root / (widths_[k] * std::sqrt(widths_[k]));
    absorb(triangles[k], {std::sqrt(3.0) * stiffness, 0, 0, 0, 0});
    absorb(triangles[k], {-3 * stiffness, 2 * stiffness, 0, 0, 0});
    for (int i = 2; i < 4; ++i) {  // what the earlier rows say of the slope and value at t = -1
      const Row& known = triangles[k - 1][i];
      const double slope = known[2] * widths_[k - 1] / widths_[k], value = known[3];
      absorb(triangles[k], {3 * slope - value, value - 2 * slope, slope - value, value, known[4]});
    }
  }

  Solution solution{std::vector<Cubic>(count)};
  for (Index k = count - 1; k >= 0; --k) {
    Cubic& cubic = solution.cubics[k];
    const Rows& triangle = triangles[k];
    if (k < count - 1) {
      const Cubic& next = solution.cubics[k + 1];
      const auto at_start = [&](const Four& c) {
        const double slope = (3 * c[0] - 2 * c[1] + c[2]) * widths_[k] / widths_[k + 1];
        return Four{0, 0, slope, c[3] - c[2] + c[1] - c[0]};
      };
      cubic.coefficients = at_start(next.coefficients);
      Rows folded{};
      for (const Four& direction : next.spread) {
        const Four start = at_start(direction);
        absorb(folded, {0, 0, start[2], start[3], 0});
      }
      for (int i = 2; i < 4; ++i) cubic.spread[i] = {0, 0, folded[i][2], folded[i][3]};
    }
    for (int i = k == count - 1 ? 3 : k ? 1 : -1; i >= 0; --i) {
      const Row& row = triangle[i];
      cubic.coefficients[i] = (row[4] - dot(row, cubic.coefficients)) / row[i];
      for (int j = i; j < 4; ++j)
        cubic.spread[j][i] = ((i == j) - dot(row, cubic.spread[j])) / row[i];
    }
    cubic.rss = unexplained_[k];
    for (const Row& row : data_[k]) {
      cubic.rss += std::pow(row[4] - dot(row, cubic.coefficients), 2);
      for (const Four& direction : cubic.spread) solution.df += std::pow(dot(row, direction), 2);
    }
    solution.rss += cubic.rss;
  }
  return solution;
}

// Logarithms of penalties: one that leaves a line, the step of a search, and its end.
constexpr double kStiffest = 12, kStep = 1.5, kSlackest = -200;

double gcv(const Solution& solution, double rows) {
  return solution.rss / std::pow(1 - solution.df / rows, 2);
}

double penalty_by_gcv(const System& system, double rows) {
  // As the fit nears interpolation, the score tends to 0 / 0 and can dip by chance.
  const auto score = [&](const Solution& solution) {
    return solution.df < 0.9 * rows ? gcv(solution, rows) : kInfinity;
  };
  double best = kStiffest, least = kInfinity;
  for (double place = 0; place > kSlackest; place -= kStep) {
    const Solution solution = system.solve(place);
    if (score(solution) < least) best = place, least = score(solution);
    if (!(solution.df < std::min(system.most_df - 0.01, 0.9 * rows))) break;
  }
  if (best >= 0) return kStiffest;
  return refine_minimum([&](double place) { return score(system.solve(place)); }, best - kStep,
                        best, best + kStep, least, 12);
}

double penalty_for_df(const System& system, double df) {
  double low = kStiffest, high = kStiffest;
  for (; low > kSlackest && system.solve(low).df < df - 1e-7; low -= 4 * kStep) high = low;
  while (high - low > 1e-9) {
    const double middle = (low + high) / 2;
    (system.solve(middle).df < df - 1e-7 ? high : low) = middle;
  }
  return low;
}

// With a knot at each row, the curve would also sag between our knots, like a clamped beam that is
// loaded by the residuals. Cuts the intervals where it could sag by much. Empty if there are none.
std::vector<double> finer_knots(const SplineSums& sums, const System& system,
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
  const System system(sums);
  const double rows = double(sums.rows);
  const double place = df ? penalty_for_df(system, *df) : penalty_by_gcv(system, rows);
  const Solution solution = system.solve(place);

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
  constexpr double kNudge = 1e-3;
  double squared_trace = 0;
  for (const double nudge : {-kNudge, kNudge}) {
    const Solution near = system.solve(place + std::log1p(nudge));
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
