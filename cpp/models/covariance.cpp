#include "models/covariance.hpp"

#include <stdexcept>

#include "kernels/rowwise.hpp"
#include "linalg/factor.hpp"
#include "moments/scan.hpp"

namespace linfast {

Covariance Covariance::about(const std::vector<double>& other) const {
  const Index p = std::ssize(centre);
  Covariance moved{other, matrix, precision};
  if (other == centre) return moved;
  Vector step(p + 1, 1.0);
  for (Index j = 0; j < p; ++j) step[j] = Extended::sum(other.at(j), -centre[j]);
  const Vector last = multiply(matrix, step);
  for (Index j = 0; j < p; ++j) moved.matrix.row(j)[p] = last[j];
  moved.matrix.at(p, p) = dot(step, last);
  return moved;
}

Covariance Covariance::about_shift_of(const Batch& batch) const {
  const std::vector<Index> layout = layout_of(batch, std::ssize(centre));
  std::vector<double> shift(centre.size());
  for (Index j = 0; j < batch.predictors(); ++j) shift[layout[j]] = centre[layout[j]];
  return about(shift);
}

Covariance Covariance::sandwich(const Symmetric& meat, int threads) const {
  if (precision == Precision::plain)
    return {centre, plain_sandwich(matrix, meat, threads), precision};
  const ExtendedCholesky root(matrix, std::vector<double>(matrix.size()), matrix.size(), threads);
  return {centre, root.sandwich(meat, threads), precision};
}

void fitted_variance(const Covariance& covariance, const Batch& batch, int threads, double* out) {
  const std::vector<Index> layout = layout_of(batch, std::ssize(covariance.centre));
  const Covariance shifted = covariance.about_shift_of(batch);
  std::vector<double> shift(batch.columns());
  for (Index j = 0; j < batch.predictors(); ++j) shift[j] = shifted.centre[layout[j]];
  const QuadraticForm form(shifted.matrix, layout, batch.predictors(), batch.terms,
                           shifted.precision);

  Scan(batch, shift.data(), {.cost = Scan::Cost::quadratic, .threads = threads})
      .run([&](const Scan::Visit& visit) {
        Tile& tile = visit.read();
        form.apply(tile, tile.scratch(0));
        for (Index i = 0; i < tile.rows; ++i)
          out[tile.first_row + i] = tile.scale()[i] != 0 ? tile.scratch(0)[i] : std::nan("");
      });
}

double wald_statistic(const LinearModel& model, Index target, const Covariance& covariance,
                      const std::vector<std::vector<double>>& restrictions,
                      const std::vector<double>& values, int threads) {
  const Index p = model.predictors(), count = std::ssize(restrictions);
  if (std::ssize(covariance.centre) != p || target >= model.targets())
    throw std::invalid_argument("the covariance is another model's");
  const Extended intercept = model.intercept(target);
  std::vector<Vector> rows;
  Vector gaps;
  for (const std::vector<double>& weights : restrictions) {
    Vector& row = rows.emplace_back(p + 1, weights.at(0));
    Extended gap = intercept * weights[0] - values.at(gaps.size());
    for (Index j = 0; j < p; ++j) {
      gap += model.slopes[target][j] * weights.at(j + 1);
      row[j] = weights[j + 1] - Extended::product(weights[0], covariance.centre[j]);
    }
    gaps.push_back(gap);
  }
  const auto variance = std::make_shared<Symmetric>(congruence(covariance.matrix, rows, threads));
  std::vector<double> noise(count);
  for (Index i = 0; i < count && covariance.precision == Precision::plain; ++i)
    noise[i] = 1e-13 * variance->at(i, i).hi;
  const Factor factor(variance, std::move(noise), count,
                      {.collinear = Collinear::drop, .threads = threads});
  return factor.rank() == count ? factor.solve(gaps).explained.hi : std::nan("");
}

}  // namespace linfast
