#include "models/sparse_model.hpp"

#include <stdexcept>

namespace linfast {

void evaluate(const LinearModel& model, const SparseBatch& batch, int threads, double* out) {
  const Index p = model.predictors(), targets = model.targets(), rows = batch.rest.rows;
  const bool residuals = batch.rest.targets > 0;
  if (batch.predictors != p || (residuals && batch.rest.targets != targets))
    throw std::invalid_argument("the batch has other columns than the model");
  std::vector<double> shift(p);
  for (const Index j : full_columns(batch)) shift[j] = model.centre[j];
  for (Index t = 0; t < batch.rest.targets; ++t) shift.push_back(model.levels[t].hi);

  const double sign = residuals ? -1 : 1;
  std::vector<double> column(targets > 1 ? rows : 0);
  for (Index t = 0; t < targets; ++t) {
    Direction direction{shift, std::vector<double>(shift.size()), 0, false};
    Extended level = model.levels[t];
    if (residuals) direction.coefficients[p + t] = 1, level = level.lo;
    for (Index j = 0; j < p; ++j) {
      direction.coefficients[j] = sign * model.slopes[t][j].hi;
      level -= model.slopes[t][j] * (model.centre[j] - shift[j]);
    }
    direction.constant = sign * level.hi;
    evaluate_rows(batch, direction, threads, targets > 1 ? column.data() : out);
    for (Index i = 0; i < std::ssize(column); ++i) out[i * targets + t] = column[i];
  }
}

}  // namespace linfast
