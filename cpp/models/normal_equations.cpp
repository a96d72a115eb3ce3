#include "models/normal_equations.hpp"

#include <cmath>

#include "base/errors.hpp"
#include "linalg/dense.hpp"

namespace linfast {
namespace {

constexpr double kSmallestSquares = 0x1p-800, kLargestSquares = 0x1p800;

[[noreturn]] void refuse(Fault fault, Index column) {
  throw DataError(fault, DataError::kNoRow, column);
}

}  // namespace

NormalEquations::NormalEquations(const Projection& totals, EquationOptions options)
    : options_(std::move(options)),
      rows_(totals.counts.rows),
      weight_(totals.total),
      shift_(totals.products.size()) {
  if (!(weight_ < kLargestSquares)) refuse(Fault::too_large, DataError::kWeights);
  if (weight_ < kSmallestSquares) refuse(Fault::too_small, DataError::kWeights);
  for (Index j = 0; j < options_.dense && options_.intercept; ++j) {
    shift_[j] = totals.products[j] / weight_;
    if (!std::isfinite(shift_[j])) refuse(Fault::too_large, j);
  }
  for (const Index j : options_.partly_stored) shift_.at(j) = 0;
}

void NormalEquations::measure(const Projection& survey) {
  std::vector<double> centred;
  for (Index j = 0; j < std::ssize(shift_); ++j) {
    const double shifted = survey.column_squares.at(j);
    if (j < options_.dense && !(shifted < kLargestSquares)) refuse(Fault::too_large, j);
    tiny_.push_back(shifted < kSmallestSquares);
    rest_.push_back(options_.intercept ? survey.products[j] / weight_ : 0);
    const double own = shifted - weight_ * rest_[j] * rest_[j];
    const double noise = 0x1p-102 * weight_ * shift_[j] * shift_[j] + 0x1p-40 * shifted;
    centred.push_back(own > noise ? own : 0);
  }
  for (Index t = 0; t < targets(); ++t) total_squares.push_back(centred[y(t)]);
  for (const Index j : options_.columns) {
    const double own = centred.at(j);
    squares.push_back(own);
    penalty.push_back(options_.alpha * (options_.standardize ? own / weight_ : 1));
    inverse_diagonal.push_back(own > 0 && !tiny_[j] ? 1 / (own + penalty.back()) : 0);
  }
}

Direction NormalEquations::direction(const std::vector<double>& slopes,
                                     std::optional<Index> target) const {
  std::vector<double> form(shift_.size());
  for (Index k = 0; k < size(); ++k) form[options_.columns[k]] = slopes[k];
  if (target) form[y(*target)] = -1;
  const double constant = -dot(form.data(), rest_.data(), std::ssize(form));
  return {shift_, std::move(form), constant, false};
}

std::vector<double> NormalEquations::products(const Projection& sums, bool with_target) const {
  const auto centred = [&](Index j) { return sums.products[j] - rest_[j] * sums.total; };
  for (Index j = 0; with_target && j < options_.dense; ++j)
    if (tiny_[j] && centred(j) != 0 && std::abs(shift_[j]) < 1e-100) refuse(Fault::too_small, j);
  std::vector<double> found(size());
  for (Index k = 0; k < size(); ++k) found[k] = centred(options_.columns[k]);
  return found;
}

LinearModel NormalEquations::model(const std::vector<std::vector<double>>& slopes) const {
  LinearModel model;
  for (const Index j : options_.columns) model.centre.push_back(shift_[j]);
  for (Index t = 0; t < targets(); ++t) {
    model.slopes.emplace_back(slopes[t].begin(), slopes[t].end());
    model.levels.push_back(Extended::sum(shift_[y(t)], direction(slopes[t], t).constant));
  }
  return model;
}

}  // namespace linfast
