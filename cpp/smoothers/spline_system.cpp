// The system is banded, and is solved by a sweep of rotations along the knots. An interval's
// unknowns are its cubic's coefficients, of which the penalty touches only the two that bend. So
// neither a heavy penalty nor knots that nearly coincide cause cancellation.
#include "smoothers/spline_system.hpp"

#include <algorithm>
#include <cmath>

#include "base/simd.hpp"
#include "runtime/parallel.hpp"

namespace linfast {
namespace {

// The coefficients of t^3, t^2, t and 1, in the order of elimination. Then the right-hand side.
// T is a double, or a vector with a lane for each penalty.
template <class T>
using Row = std::array<T, 5>;

struct Cubics {
  Vec coefficients[4], spread[4][4];
};

LINFAST_INLINE double root_of(double x) { return std::sqrt(x); }
LINFAST_INLINE Vec root_of(Vec x) { return square_root(x); }

// Rotates `row`, which is zero before column `first`, into an upper triangle.
template <class T>
LINFAST_INLINE void absorb(std::array<Row<T>, 4>& triangle, Row<T> row, int first = 0) {
  for (int j = first; j < 4; ++j) {
    Row<T>& top = triangle[j];
    const T length = root_of(top[j] * top[j] + row[j] * row[j]);
    const T c = length > 0 ? top[j] / length : T{} + 1, s = length > 0 ? row[j] / length : T{};
    for (int k = j; k < 5; ++k)
      top[k] = c * top[k] + s * std::exchange(row[k], c * row[k] - s * top[k]);
  }
}

template <class T>
LINFAST_INLINE Vec dot(const Row<T>& row, const Vec* x) {
  return row[0] * x[0] + row[1] * x[1] + row[2] * x[2] + row[3] * x[3];
}

LINFAST_INLINE Vec squared(Vec x) { return x * x; }

// The slope and the value at the start of the next interval, which is `ratio` times narrower.
Cubics continued_from(const Cubics& next, double ratio) {
  const auto at_start = [&](const Vec* c) {
    return Row<Vec>{Vec{}, Vec{}, (3 * c[0] - 2 * c[1] + c[2]) * ratio, c[3] - c[2] + c[1] - c[0],
                    Vec{}};
  };
  Cubics cubic{};
  std::copy_n(at_start(next.coefficients).begin(), 4, cubic.coefficients);
  std::array<Row<Vec>, 4> folded{};
  for (const Vec* direction : next.spread) absorb(folded, at_start(direction), 2);
  for (int i = 2; i < 4; ++i) std::copy_n(folded[i].begin(), 4, cubic.spread[i]);
  return cubic;
}

}  // namespace

SplineSystem::SplineSystem(const SplineSums& sums) : range(sums.knots.back() - sums.knots.front()) {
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
void SplineSystem::add_interval(const IntervalSums& sums) {
  Triangle gram, triangle{};
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < 4; ++j) gram[i][j] = sums.powers[6 - i - j] / weight;
    gram[i][4] = sums.targets[3 - i] / weight;
  }
  double rest = sums.squares / weight;
  for (int i = 3; i >= 0; --i) {
    if (!(gram[i][i] > 1e-12 * sums.powers[6 - 2 * i] / weight)) continue;
    Row<double> row = gram[i];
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

std::vector<SplineSystem::Solution> SplineSystem::solve(std::span<const double> log_penalties,
                                                        bool with_cubics) const {
  std::vector<Solution> solutions(log_penalties.size(),
                                  {std::vector<Cubic>(with_cubics ? data_.size() : 0)});
  for (std::size_t first = 0; first < solutions.size(); first += kLanes) {
    check_interrupt();
    solve_lanes(&log_penalties[first],
                std::span(solutions).subspan(
                    first, std::min<std::size_t>(kLanes, solutions.size() - first)));
  }
  return solutions;
}

void SplineSystem::solve_lanes(const double* log_penalties, std::span<Solution> solutions) const {
  const Index count = std::ssize(data_), lanes = std::ssize(solutions);
  const Vec zero{};
  Vec root = splat(1);
  for (Index lane = 0; lane < lanes; ++lane) root[lane] = std::exp(log_penalties[lane] / 2);

  Buffer<Row<Vec>> bending(2 * count);  // the first two rows of each interval's triangle
  std::array<Row<Vec>, 4> triangle{};
  for (Index k = 0; k < count; ++k) {
    const Row<Vec> earlier[] = {triangle[2], triangle[3]};
    for (int i = 0; i < 4; ++i) {
      std::ranges::transform(data_[k][i], triangle[i].begin(), [](double x) { return splat(x); });
    }
    if (k == 0) continue;
    // The integral of f''^2 over t in [-1, 0] is (3 a^2 + (2 b - 3 a)^2) / width^3.
    const Vec stiffness = root / (widths_[k] * std::sqrt(widths_[k]));
    absorb(triangle, {std::sqrt(3.0) * stiffness, zero, zero, zero, zero});
    absorb(triangle, {-3 * stiffness, 2 * stiffness, zero, zero, zero});
    for (const Row<Vec>& known : earlier) {  // what those rows say of the slope and value at t = -1
      const Vec slope = known[2] * widths_[k - 1] / widths_[k], value = known[3];
      absorb(triangle, {3 * slope - value, value - 2 * slope, slope - value, value, known[4]});
    }
    std::copy_n(triangle.begin(), 2, &bending[2 * k]);
  }

  Cubics cubic{};
  Vec df{}, total_rss{};
  for (Index k = count - 1; k >= 0; --k) {
    if (k < count - 1) cubic = continued_from(cubic, widths_[k] / widths_[k + 1]);
    for (int i = k == count - 1 ? 3 : k ? 1 : -1; i >= 0; --i) {
      const Row<Vec>& row = i < 2 ? bending[2 * k + i] : triangle[i];
      cubic.coefficients[i] = (row[4] - dot(row, cubic.coefficients)) / row[i];
      for (int j = i; j < 4; ++j)
        cubic.spread[j][i] = (double(i == j) - dot(row, cubic.spread[j])) / row[i];
    }
    Vec rss = splat(unexplained_[k]);
    for (const Row<double>& row : data_[k]) {
      rss += squared(row[4] - dot(row, cubic.coefficients));
      for (const Vec* direction : cubic.spread) df += squared(dot(row, direction));
    }
    total_rss += rss;
    for (Index lane = 0; lane < lanes && !solutions[lane].cubics.empty(); ++lane) {
      Cubic& kept = solutions[lane].cubics[k];
      kept.rss = rss[lane];
      for (int i = 0; i < 4; ++i) {
        kept.coefficients[i] = cubic.coefficients[i][lane];
        for (int j = 0; j < 4; ++j) kept.spread[i][j] = cubic.spread[i][j][lane];
      }
    }
  }
  for (Index lane = 0; lane < lanes; ++lane)
    solutions[lane].df = df[lane], solutions[lane].rss = total_rss[lane];
}

}  // namespace linfast
